#pragma once

#include <map>
#include <string>

#include "graph/graph.h"
#include "import/tensorflow/operand.h"

namespace strop::tflite {

/// What an entry of a subgraph's tensors holds: a tensor or, between Flex operators, a list of them.
using tensorflow::Operand;
using tensorflow::Operands;

/// What a model's variables hold at one point of a run. TFLite updates them in place, while a graph is pure,
/// so their values are threaded from operator to operator, and the last ones become the graph's next states.
class Variables {
 public:
  explicit Variables(Graph& graph) : graph_(&graph) {}

  /// Null for a variable that has no value yet.
  Value* find(const std::string& name) const;

  /// Adds a variable that is kept between runs, and returns its value.
  Value* declare(const std::string& name, Tensor initial);

  void assign(const std::string& name, Value* value) { values_[name] = value; }

  const std::map<std::string, Value*>& all() const { return values_; }

  /// Appends every value to `list`, for a branch or a loop to carry.
  Operands appended_to(Operands list) const;

  /// Takes back the values that `appended_to` put at the end of `list`, and returns the rest.
  Operands take_from(Operands list);

  /// Ends the run.
  void set_next_states() const;

 private:
  Graph* graph_;
  std::map<std::string, Value*> values_;
};

}  // namespace strop::tflite
