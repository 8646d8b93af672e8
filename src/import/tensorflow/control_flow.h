#pragma once

// Builder's branches and loops, for operands that may be lists.

#include <functional>
#include <span>
#include <vector>

#include "graph/builder.h"
#include "import/tensorflow/operand.h"

namespace strop::tensorflow {

/// An alternative, and the value of a scalar at which it runs.
struct Selection {
  Value* selector = nullptr;
  std::int64_t value = 0;
  std::function<Operands(Builder&)> lower;
};

/// The results of the first alternative whose selector has its value, or else of the last.
Operands lower_selection(Builder& b, std::span<const Selection> selections);

/// TensorFlow's truth: a scalar is true unless it is zero, and any other tensor unless it is empty.
Value* truth_of(Builder& b, Value* x);

struct WhileLoop {
  struct Variable {
    Operand initial;
    bool is_invariant = false;
    bool is_concatenated = false;  ///< a list whose items may differ in length
  };

  std::vector<Variable> variables;
  std::function<Value*(Builder&, const Operands&)> condition;
  std::function<Operands(Builder&, const Operands&)> body;
};

/// The final values of the variables.
Operands lower_loop(Builder& b, const WhileLoop& loop);

}  // namespace strop::tensorflow
