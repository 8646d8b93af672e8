#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/builder.h"
#include "import/tflite/schedule.h"
#include "import/tflite/variables.h"

namespace strop::tflite {

using Values = std::vector<Value*>;

/// One pass through a subgraph: the value of each of its tensors, in the type that the file gives it.
class Frame {
 public:
  /// The frame of a model's own graph.
  Frame(const File& file, const Plugins& plugins, const Schedule& schedule, Builder& builder,
        Variables& variables);

  /// Lowers the schedule. Takes the values of its given tensors, and returns those of the wanted ones.
  Operands run(const Operands& given);

  /// Lowers another subgraph, in a frame of its own.
  Operands call(int subgraph, Builder& builder, Variables& variables, const Operands& inputs);

  const File& file() const { return file_; }
  const Plugins& plugins() const { return plugins_; }
  const Subgraph& subgraph() const { return schedule_.subgraph; }
  Builder& builder() const { return builder_; }
  Variables& variables() const { return variables_; }

  Operand operand_of(int tensor);
  Value* value_of(int tensor) { return tensorflow::as_tensor(operand_of(tensor)); }

  /// The value of a tensor that an operator updates in place. It starts as zeros of `shape`.
  Value* state_of(int tensor, const Dims& shape);
  void set_state(int tensor, Value* value);

 private:
  std::string state_name(int tensor) const;
  void lower(const Operator& op);

  const File& file_;
  const Plugins& plugins_;
  const Schedule& schedule_;
  Builder& builder_;
  Variables& variables_;
  std::vector<std::optional<Operand>> operands_;
  Frame* root_ = this;
  int depth_ = 0;
  std::int64_t operators_called_ = 0;  ///< counted in the root
};

}  // namespace strop::tflite
