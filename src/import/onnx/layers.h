#pragma once

// What the plain, the fused and the quantised spellings of a layer share. Those that take a Call read its
// attributes, but not its inputs.

#include <span>
#include <string_view>

#include "import/common/recurrent.h"
#include "import/common/windows.h"
#include "import/onnx/call.h"

namespace strop::onnx {

/// The activation of this name. It takes what parameters it needs off the front of the lists.
compose::Activation named_activation(std::string_view name, std::span<const float>& alphas,
                                     std::span<const float>& betas);

/// Applies the activation of this name. Its parameters are the attributes alpha and beta, after `prefix`.
Value* activate(Builder& b, Call& call, std::string_view name, std::string_view prefix, Value* x);

/// Exporters differ in how they capitalise activations.
bool same_but_for_case(std::string_view a, std::string_view b);

compose::WindowSpec window_spec(Call& call);

/// The window of a convolution, whose sizes are those of its weights.
compose::WindowSpec conv_window(Call& call, const Value* weights);

/// [outputs, channels, window...] -> [window..., channels, outputs].
Value* to_window_major(Builder& b, Value* weights);

/// The bias may be null, as may c.
Value* conv_layer(Builder& b, Call& call, Value* x, Value* weights, Value* bias);
Value* gemm_layer(Builder& b, Call& call, Value* x, Value* y, Value* c);

Value* average_pool_layer(Builder& b, Call& call, Value* x, compose::Channels channels);

/// Before opset 13, softmax covers every axis from `axis` on.
Value* softmax_layer(Builder& b, Call& call, Value* x, std::int64_t opset, bool logarithm);

/// Normalises the axes from `axis` on, and then scales and shifts. The bias may be null.
Value* layer_norm(Builder& b, Value* x, Value* scale, Value* bias, std::int64_t axis, float epsilon,
                  bool center);

/// The int32 product of inputs 0 and 1, which are bytes, less the zero points that other inputs may hold.
Value* integer_product(Builder& b, const Call& call, std::size_t x_zero_index, std::size_t weight_zero_index);

}  // namespace strop::onnx
