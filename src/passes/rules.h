#pragma once

// The families of rules, one to a file. Some remember what they have seen, so each list serves one graph.

#include "passes/rewriter.h"

namespace strop::passes {

/// float16 and bfloat16 arithmetic becomes float32. Ports, and the rounding of explicit Casts, stay.
Rules widening_rules();

/// Products of dequantised bytes become integer ones. They come before any rule that folds constants, which
/// would dequantise the weights.
Rules integer_rules();

/// Activations in int8 become uint8. Good for one sweep.
Rules unsigned_code_rules();

/// Pooling, joining and padding next to a Quantize are done on its bytes, or by an integer convolution.
Rules byte_movement_rules();

/// Constant folding and common subexpressions.
Rules redundancy_rules();

/// Identities of arithmetic, and the canonical forms that other rules expect: a constant comes second, has
/// no needless axes, and is added or multiplied rather than subtracted or divided by.
Rules algebra_rules();

/// Chains of multiplying by and adding constants become one of each, next to the layer that can take them.
Rules affine_rules();

/// Reshape, Transpose and Expand merge, cancel, or move to where they can.
Rules movement_rules();

/// A MatMul takes in the Reshape, Transpose or Expand of an operand.
Rules product_rules();

/// Gather, ScatterND and Pad become Slice and Concat where they can, and those merge or cancel.
Rules slicing_rules();

/// Activations, normalisations and softmax, from the arithmetic that spells them.
Rules recognition_rules();

/// Attention, from its two products.
Rules attention_rules();

/// Element-wise work takes the shape of what feeds it, so that no Reshape keeps them from fusing.
Rules reshape_sinking_rules();

/// Reorders the axes of whole regions wherever that leaves less to transpose. Good for one sweep.
Rules layout_rules(const Graph& graph);

/// Constant scales and shifts go into the weights before or after them.
Rules weight_rules();

/// A convolution takes in padding and cropping, and sheds the work that they make needless.
Rules convolution_rules();

/// Pooling takes in padding, and work moves to whichever side of a Pool or Resize has fewer pixels.
Rules pooling_rules();

/// A Slice moves before the work whose result it mostly discards.
Rules narrowing_rules();

/// Quantize and Dequantize become float arithmetic, which can fuse.
Rules quantization_rules(const Graph& graph);

/// Products of one input with different weights become one, and a Pad of one axis becomes a Concat. Both
/// hide what other rules look for, so they come late.
Rules sibling_rules();
Rules padding_rules();

/// Each element-wise reader of dequantised bytes gets that arithmetic to itself. Merging equal nodes undoes
/// it.
Rules unsharing_rules();

/// Element-wise operators become epilogues and Elementwise programs. Good for one sweep.
Rules fusion_rules(const Graph& graph);

}  // namespace strop::passes
