#pragma once

// Random graphs for the property tests of any back end.

#include <cstdint>
#include <random>
#include <vector>

#include "graph/graph.h"
#include "plan/backend.h"

namespace strop {

/// Builds a random graph, and keeps the values of its inputs.
class RandomCase {
 public:
  /// `coarse` noise has no more digits than bf16 holds.
  explicit RandomCase(unsigned seed, bool coarse = false) : random_(seed), coarse_(coarse) {}

  /// From `low` to `high`, both included.
  std::int64_t between(std::int64_t low, std::int64_t high);
  bool chance(double probability);
  std::int64_t one_of(const std::vector<std::int64_t>& choices);

  /// Standard normal floats.
  Tensor noise(const Shape& shape);

  /// Whole numbers from `low` to `high`, in any type.
  Tensor integers(DType dtype, const Shape& shape, std::int64_t low, std::int64_t high);

  /// Sizes on either side of every vector's width, with about `most_elements` at most.
  Shape shape(std::int64_t rank, std::int64_t most_elements = 6000);

  Value* input(const Tensor& tensor);
  Value* constant(const Tensor& tensor);

  /// An input of noise that is often a slice of a wider one, so that kernels meet a pitch.
  Value* strided_input(const Shape& shape);

  /// Adds a node with a random epilogue, which may be empty.
  Value* with_epilogue(const Op& op, std::vector<Value*> inputs);

  /// Adds a node, and makes each of its results an output.
  void output(const Op& op, std::vector<Value*> inputs);

  /// Makes the value an output; often as part of a Concat, so that a stray store shows in its neighbours.
  void output(Value* value);

  Graph graph;
  std::vector<Tensor> inputs;

 private:
  std::mt19937 random_;
  bool coarse_;
};

/// Runs a plan of the graph twice, on the same memory, and gives the outputs of the second run.
std::vector<Tensor> run_plan(const Plan& plan, const Graph& graph, const std::vector<Tensor>& inputs);

/// Expects floats to agree within `tolerance` of the largest expected value, and all else exactly.
void expect_close(const Tensor& actual, const Tensor& expected, double tolerance);

}  // namespace strop
