#pragma once

// Ways of rearranging, selecting and making up elements, composed of the graph's operators. Sizes may be
// symbolic throughout, and axes may count from the end.

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/builder.h"
#include "import/common/windows.h"

namespace strop::compose {

// Shapes -------------------------------------------------------------------------------------------------

/// The size of one axis.
Dim size_at(const Value* x, std::int64_t axis);

/// Reshapes to a shape in which one size may be -1, for "the rest".
Value* reshape_inferring(Builder& b, Value* x, Dims shape);

/// A matrix whose rows are the axes before `axis`, which may equal the rank.
Value* flatten(Builder& b, Value* x, std::int64_t axis);

/// Drops every axis of size 1. Throws NeedsShapes where a size is symbolic.
Value* squeeze_all(Builder& b, Value* x);

// Slices -------------------------------------------------------------------------------------------------

/// Python's `start:stop:step` on one axis: bounds count from the end and are clamped, however large.
struct Range {
  std::int64_t axis = 0;
  std::optional<Dim> start = std::nullopt;
  std::optional<Dim> stop = std::nullopt;
  std::int64_t step = 1;
};
Value* slice(Builder& b, Value* x, const std::vector<Range>& ranges);

/// TensorFlow's StridedSlice. Bit i of a mask speaks of entry i of the lists.
struct StridedSlice {
  Dims begin;
  Dims end;
  std::vector<std::int64_t> strides;
  std::int64_t begin_mask = 0;
  std::int64_t end_mask = 0;
  std::int64_t ellipsis_mask = 0;
  std::int64_t new_axis_mask = 0;
  std::int64_t shrink_axis_mask = 0;
};
Value* strided_slice(Builder& b, Value* x, const StridedSlice& spec);

/// Element `index` of an axis, without that axis.
Value* take(Builder& b, Value* x, std::int64_t axis, const Dim& index);

/// x cropped, or padded with zeros, at the end of an axis.
Value* fit(Builder& b, Value* x, std::int64_t axis, const Dim& size);

/// Parts of the given sizes, one of which may be -1, for "the rest".
std::vector<Value*> split(Builder& b, Value* x, std::int64_t axis, Dims sizes);

/// `count` parts of one size. Fails where the axis is known not to divide.
std::vector<Value*> split_evenly(Builder& b, Value* x, std::int64_t axis, std::int64_t count);

Value* stack(Builder& b, const std::vector<Value*>& parts, std::int64_t axis);
std::vector<Value*> unstack(Builder& b, Value* x, std::int64_t axis, std::int64_t count);

/// `repeats` has an entry for each axis.
Value* tile(Builder& b, Value* x, const Dims& repeats);

Value* reverse(Builder& b, Value* x, const std::vector<std::int64_t>& axes);

/// Reverses the first `lengths[i]` steps of each batch entry i, and keeps the rest.
Value* reverse_sequence(Builder& b, Value* x, Value* lengths, std::int64_t time_axis,
                        std::int64_t batch_axis);

// Blocks -------------------------------------------------------------------------------------------------

/// Which varies more slowly along the deep axis: the place in the block (TensorFlow, and ONNX's DCR) or the
/// channel (ONNX's CRD).
enum class DepthOrder : std::uint8_t { block_major, channel_major };

Value* depth_to_space(Builder& b, Value* x, std::int64_t block, Channels channels,
                      DepthOrder order = DepthOrder::block_major);
Value* space_to_depth(Builder& b, Value* x, std::int64_t block, Channels channels,
                      DepthOrder order = DepthOrder::block_major);

/// TensorFlow's SpaceToBatchND and BatchToSpaceND. `margins` are the paddings or the crops: before and after
/// the first blocked axis, then before and after the second, and so on.
Value* space_to_batch(Builder& b, Value* x, const std::vector<std::int64_t>& blocks, const Dims& margins);
Value* batch_to_space(Builder& b, Value* x, const std::vector<std::int64_t>& blocks, const Dims& margins);

// Indices ------------------------------------------------------------------------------------------------

/// 0, 1, ..., count - 1 in int64, followed by `trailing_axes` axes of size 1.
Value* iota(Builder& b, const Dim& count, int trailing_axes = 0);

/// start, start + step, ... up to but not including limit. All three are scalars of one type.
Value* range(Builder& b, Value* start, Value* limit, Value* step);

/// `on` where the position along the new `axis` equals the index, and `off` elsewhere; both are scalars. An
/// index outside [0, depth) matches nothing.
Value* one_hot(Builder& b, Value* indices, const Dim& depth, Value* on, Value* off, std::int64_t axis);

/// Gathers along `axis`, where x and indices share their first `batch_axes` axes.
Value* gather_batched(Builder& b, Value* x, Value* indices, std::int64_t axis, std::int64_t batch_axes);

/// A boolean [rows, columns] that is true where `lowest <= column - row <= highest`. The bounds are integer
/// scalars, or null for none.
Value* band_mask(Builder& b, const Dim& rows, const Dim& columns, Value* lowest, Value* highest);

/// x with zeros outside that band of its last two axes.
Value* keep_band(Builder& b, Value* x, Value* lowest, Value* highest);

}  // namespace strop::compose
