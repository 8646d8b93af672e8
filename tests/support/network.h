#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "graph/builder.h"

namespace strop::passes {

using Layers = std::vector<std::string>;

/// A square window.
struct Square {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t pad = 0;
  std::int64_t dilation = 1;
};

/// Builds a graph with seeded weights, optimises it, and holds the result to the original.
class Network : public Builder {
 public:
  explicit Network(unsigned seed = 1) : Network(std::make_unique<Graph>(), seed) {}

  /// A size that the graph leaves open, and that the check binds to `value`.
  Dim symbol(std::int64_t value);
  std::int64_t value_of(const Dim& size) const { return size.substitute(bindings_).value(); }

  Value* input(const Dims& shape, DType dtype = DType::f32);

  /// Uniform in [-1, 1].
  Value* weights(const Shape& shape);
  Value* indices(const Shape& shape, const std::vector<std::int64_t>& elements);

  Value* relu(Value* x) { return apply(Function::maximum, x, 0.0); }
  Value* mean(Value* x, const std::vector<std::int64_t>& axes) {
    return reduce(op::Reduction::mean, x, axes, true);
  }
  Value* softmax(Value* x, int axis) { return emit(op::Softmax{axis}, {x}); }
  Value* pad(Value* x, const Dims& amounts, double fill = 0);

  // These work on the last axis, and on channels-last images.
  Value* dense(Value* x, std::int64_t outputs);
  Value* biased(Value* x);
  Value* batch_norm(Value* x);
  Value* conv(Value* x, std::int64_t outputs, Square window = {}, std::int64_t groups = 1);
  Value* conv_transpose(Value* x, std::int64_t outputs, Square window);
  Value* pool(Value* x, op::Pooling pooling, Square window);

  Value* channels_last(Value* x) { return move_axis(x, 1, -1); }
  Value* channels_first(Value* x) { return move_axis(x, -1, 1); }

  /// A convolution and its bias, as a channels-first importer spells them.
  Value* planar_conv(Value* x, std::int64_t outputs, Square window = {});

  /// Optimises the graph with these outputs, and expects the same ports and answers as before. Returns the
  /// layers, such as "Conv(add, maximum)", without the Reshapes.
  Layers optimized(const std::vector<Value*>& outputs, double tolerance = 1e-4);

  /// The graph that `optimized` gave.
  const Graph& result() const { return result_; }
  const std::string& log() const { return log_; }

  std::mt19937& random_engine() { return random_engine_; }

 private:
  Network(std::unique_ptr<Graph> graph, unsigned seed);

  Tensor random_tensor(const Shape& shape);

  std::unique_ptr<Graph> original_;
  Graph result_;
  std::string log_;
  Bindings bindings_;
  std::mt19937 random_engine_;
};

Layers layers_of(const Graph& graph);

}  // namespace strop::passes
