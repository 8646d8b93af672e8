#pragma once

// The only place where a plug-in's functions are called.

#include <cstddef>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "strop/plugin.h"
#include "strop/stream.h"

namespace strop {

/// What the shape rule gives for these inputs. Throws NeedsShapes where open sizes keep it from saying.
std::vector<Type> plugin_results(const op::Custom& op, std::span<Value* const> inputs);

/// A node of fixed shapes that its shape rule has confirmed, ready to run from any number of threads.
class PluginCall {
 public:
  /// The most inputs and outputs, together.
  static constexpr std::size_t kMostTensors = 64;

  PluginCall(const op::Custom& op, std::span<Value* const> inputs);
  PluginCall(const op::Custom& op, std::span<const Tensor> inputs);
  PluginCall(const PluginCall&) = delete;
  PluginCall& operator=(const PluginCall&) = delete;

  /// Each takes the addresses of the inputs and then of the outputs, all dense, and allocates nothing.
  void run(std::span<std::byte* const> addresses) const;
  void enqueue(std::span<std::byte* const> addresses, Stream stream) const;

 private:
  friend std::vector<Type> plugin_results(const op::Custom& op, std::span<Value* const> inputs);

  /// Does not ask the shape rule.
  PluginCall(op::Custom op, std::vector<strop_tensor> inputs);

  /// Fills in the outputs, and returns the rule's refusal or null.
  const char* ask_shape_rule();
  void confirm_results();
  strop_node node_of(std::span<strop_tensor> tensors) const;
  strop_node node_at(std::span<std::byte* const> addresses, std::span<strop_tensor> tensors) const;
  void require_success(const char* message) const;

  op::Custom op_;
  std::size_t input_count_;
  std::vector<strop_tensor> tensors_;  ///< the inputs, and then the outputs
  std::vector<std::vector<strop_text>> texts_;
  std::vector<strop_attribute> attributes_;  ///< which point into the operator and the texts
};

}  // namespace strop
