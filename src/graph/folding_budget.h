#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace strop {

/// How much work constant folding may still do for a graph, so that a small file cannot ask for a great deal.
/// It is counted in steps: one element read or written, or a few multiply-adds.
class FoldingBudget {
 public:
  /// Weights are converted, scaled and moved, so each element that a model brings earns more steps.
  void earn(const Tensor& constant);

  /// Takes the steps of computing an operator from tensors, if there are that many left. Small operators are
  /// free, so shape arithmetic always folds.
  bool spend(const Op& op, std::span<const Tensor> inputs, const std::vector<Type>& outputs);

 private:
  double steps_ = 1 << 26;
};

}  // namespace strop
