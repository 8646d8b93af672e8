#pragma once

// Engines of graphs that tests build by hand.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <memory>
#include <string>

#include "graph/builder.h"
#include "reference/evaluate.h"
#include "strop/engine.h"
#include "support/scratch.h"

namespace strop::testing {

/// A graph under construction.
class EngineTest : public ::testing::Test {
 protected:
  Value* input(const std::string& name, const Dims& shape, DType dtype = DType::f32) {
    return graph_->add_input(name, {dtype, shape});
  }

  /// The graph as it stands, with no passes run on it, and never from or into the user's cache.
  Engine engine(Options options = {});

  /// Fails the test unless the engine gives what the reference does.
  void expect_reference_results(const Engine& engine, const std::vector<Tensor>& inputs) const;

  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  Builder builder_ = Builder(*graph_, reference::evaluate);
  Scratch scratch_;
};

/// Numbers from -1 to 1, the same every time.
Tensor noise(const Shape& shape);

/// Matches a function that throws an Error with this in its message.
inline auto fails_with(const std::string& text) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text));
}

}  // namespace strop::testing
