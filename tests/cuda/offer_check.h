#pragma once

// What the property tests of the GPU's tactics share.

#include <functional>
#include <string>
#include <vector>

#include "cuda/gpu.h"
#include "support/random_case.h"

namespace strop::cuda {

/// A random graph for the GPU.
class GpuCase : public RandomCase {
 public:
  using RandomCase::RandomCase;

  /// Noise that is an input or, so that it may have 16 bits, a node's result; often with odd strides.
  Value* signal(const Shape& shape);

  /// Makes the value an output, directly or through another node.
  void deliver(Value* value);

  Value* node(const Op& op, std::vector<Value*> operands) {
    return graph.add_node(op, std::move(operands))->output();
  }
};

/// Null on a machine without one, unless STROP_TEST_DEVICE=cuda makes that a failure.
const Gpu* test_gpu();

/// Holds offers to the reference. For each seed, `make` builds a graph, which runs in one of the precisions
/// as on one of the architectures. Each node takes the offer whose kin has had the fewest turns. Fails unless
/// every one of `expected` began the name of some offer that ran.
///
/// Without a GPU, the kernels of a few seeds are only compiled.
void check_offers(const std::vector<std::string>& expected, int seeds,
                  const std::function<void(GpuCase&)>& make);

}  // namespace strop::cuda
