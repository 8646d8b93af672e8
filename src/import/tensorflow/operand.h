#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "graph/graph.h"

namespace strop::tensorflow {

struct List;

/// A tensor of complex numbers, as a real one with a last axis of size 2.
struct Complex {
  Value* pairs = nullptr;

  bool operator==(const Complex&) const = default;
};

/// What flows along an edge of a TensorFlow graph. Lists and complex numbers exist only during import.
using Operand = std::variant<Value*, Complex, std::shared_ptr<const List>>;
using Operands = std::vector<Operand>;

/// Each fails where the operand is of another kind.
Value* as_tensor(const Operand& operand);
Value* as_pairs(const Operand& operand);
const List& as_list(const Operand& operand);

}  // namespace strop::tensorflow
