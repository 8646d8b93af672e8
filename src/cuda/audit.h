#pragma once

// Holds a GPU's result for one layer to the CPU's. It needs no GPU itself.

#include <functional>

#include "cuda/tactic.h"
#include "plan/device.h"

namespace strop::cuda {

/// All the elements of one of the plan's memories, on the host and in the type that they are stored in.
using ReadMemory = std::function<Tensor(int memory)>;

/// Computes problems on the CPU, from the very operands that a kernel had.
class Auditor {
 public:
  /// The device must outlive the auditor.
  Auditor(const Device& host, int threads) : host_(host), threads_(threads) {}

  /// Whether the memories hold results that are not the problem's. It looks for faults and not for rounding,
  /// which is the guard's concern. Operands that the CPU refuses prove nothing.
  bool finds_fault(const Problem& problem, const ReadMemory& read) const;

 private:
  /// `inputs` has a tensor for each of the node's that is not a constant.
  std::vector<Tensor> compute(const Node& node, const std::vector<Tensor>& inputs) const;
  /// With each float that is read off by `tremor` of its size.
  std::vector<Tensor> expected_of(const Problem& problem, const ReadMemory& read, float tremor) const;

  const Device& host_;
  int threads_;
};

}  // namespace strop::cuda
