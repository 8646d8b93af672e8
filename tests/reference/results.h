#pragma once

#include "reference/evaluate.h"
#include "support/expect.h"

namespace strop::test {

/// The operator's first output.
inline Tensor result(const Op& op, const std::vector<Tensor>& inputs) {
  return reference::evaluate(op, inputs).at(0);
}

inline Tensor result(Function function, const std::vector<Tensor>& inputs) {
  return result(op::Apply{function}, inputs);
}

}  // namespace strop::test
