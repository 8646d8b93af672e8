// Operators that read shapes, or rearrange elements in a way that the data does not decide.

#include "import/common/movement.h"

#include <algorithm>

#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

Operands identity(Builder& /*b*/, Call& call) {
  return {call.operand(0)};
}

Operands shape_of(Builder& b, Call& call) {
  const Dims& shape = call.input(0)->shape;
  const std::int64_t rank = std::ssize(shape);
  const auto bound = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const std::int64_t start = bound(call.integer("start", 0));
  const std::int64_t end = std::max(start, bound(call.integer("end", rank)));
  return {b.from_dims({shape.begin() + start, shape.begin() + end})};
}

Operands count_elements(Builder& b, Call& call) {
  return {b.from_dim(product(call.input(0)->shape))};
}

/// Whether a size comes from the model's data, and so may turn out to be one of Reshape's marks.
bool may_be_mark(const Dim& size) {
  return size.symbol().has_value() && is_less(size, 0) != false;
}

Operands reshape(Builder& b, Call& call) {
  Value* x = call.input(0);
  const std::optional<Dims> given = call.dims_or_input(b, "shape", 1);
  require(given.has_value(), "the shape is missing");
  const bool zero_copies = !call.flag("allowzero");

  Dims shape = *given;
  for (std::size_t i = 0; zero_copies && i < std::min(shape.size(), x->shape.size()); ++i) {
    if (shape[i] == 0 || may_be_mark(shape[i])) {
      shape[i] = if_negative(shape[i], shape[i], if_negative(-shape[i], shape[i], x->shape[i]));
    }
  }
  if (std::ranges::count(shape, Dim(-1)) == 0 && std::ranges::any_of(*given, may_be_mark)) {
    // With a -1 among the sizes, their product is minus that of the others.
    const Dim rest = floor_div(product(x->shape), max(-product(shape), 1));
    for (std::size_t i = 0; i < shape.size(); ++i) {
      shape[i] = may_be_mark((*given)[i]) ? if_negative((*given)[i], rest, shape[i]) : shape[i];
    }
  }
  return {compose::reshape_inferring(b, x, std::move(shape))};
}

Operands flatten(Builder& b, Call& call) {
  return {compose::flatten(b, call.input(0), call.integer("axis", 1))};
}

Operands squeeze(Builder& b, Call& call) {
  const Integers axes = call.integers_or_input(b, "axes", 1).value_or(Integers());
  return {axes.empty() ? compose::squeeze_all(b, call.input(0)) : b.squeeze(call.input(0), axes)};
}

Operands unsqueeze(Builder& b, Call& call) {
  const std::optional<Integers> axes = call.integers_or_input(b, "axes", 1);
  require(axes.has_value(), "the axes are missing");
  return {b.unsqueeze(call.input(0), *axes)};
}

Operands transpose(Builder& b, Call& call) {
  Value* x = call.input(0);
  Integers reversed = axes_between(0, x->rank());
  std::ranges::reverse(reversed);
  Axes permutation;
  for (const std::int64_t axis : call.integers("perm", reversed)) {
    permutation.push_back(normalize_axis(axis, x->rank()));
  }
  return {b.transpose(x, std::move(permutation))};
}

Operands expand(Builder& b, Call& call) {
  return {b.expand(call.input(0), b.dims_of(call.input(1)))};
}

Operands tile(Builder& b, Call& call) {
  return {compose::tile(b, call.input(0), b.dims_of(call.input(1)))};
}

Operands concat(Builder& b, Call& call) {
  return {b.concat(call.inputs(), call.integer("axis", 1))};
}

Operands split(Builder& b, Call& call) {
  Value* x = call.input(0);
  const std::int64_t axis = call.integer("axis", 0);
  const auto count = static_cast<std::int64_t>(call.output_count());
  require(call.integer("num_outputs", count) == count, "num_outputs is not the number of outputs");
  Dims sizes = call.dims_or_input(b, "split", 1).value_or(Dims());
  if (sizes.empty() && call.opset() < 18) {
    return to_operands(compose::split_evenly(b, x, axis, count));
  }
  if (sizes.empty()) {
    const Dim whole = compose::size_at(x, axis);
    sizes.assign(count, ceil_div(whole, Dim(count)));
    sizes.back() = whole - sizes.back() * (count - 1);
    require(is_less(sizes.back(), 0) != true, "a size of {} has no {} parts", to_string(whole), count);
  }
  require(std::ssize(sizes) == count, "{} sizes were given for {} outputs", sizes.size(), count);
  return to_operands(compose::split(b, x, axis, std::move(sizes)));
}

Operands slice(Builder& b, Call& call) {
  const Dims starts = call.dims_or_input(b, "starts", 1).value_or(Dims());
  const Dims ends = call.dims_or_input(b, "ends", 2).value_or(Dims());
  const Integers axes = call.integers_or_input(b, "axes", 3).value_or(axes_between(0, std::ssize(starts)));
  const Integers steps = call.integers_or_input(b, "steps", 4).value_or(Integers(starts.size(), 1));
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "starts, ends, axes and steps differ in length");
  std::vector<compose::Range> ranges;
  ranges.reserve(starts.size());
  for (std::size_t i = 0; i < starts.size(); ++i) {
    ranges.push_back({axes[i], starts[i], ends[i], steps[i]});
  }
  return {compose::slice(b, call.input(0), ranges)};
}

/// `border` is left, top, right and bottom, and `scale` a height and a width that replace the last two.
Operands crop(Builder& b, Call& call) {
  Value* x = call.input(0);
  const Dims border = to_dims(call.integers("border"));
  require(border.size() == 4, "border needs four entries");
  Dims sizes = {compose::size_at(x, 2) - border[1] - border[3],
                compose::size_at(x, 3) - border[0] - border[2]};
  sizes = call.has("scale") ? to_dims(call.integers("scale")) : sizes;
  require(sizes.size() == 2, "scale needs two entries");
  return {b.slice(b.slice(x, 2, border[1], sizes[0]), 3, border[0], sizes[1])};
}

Operands pad(Builder& b, Call& call) {
  using op::PadMode;
  Value* x = call.input(0);
  const Dims amounts = call.dims_or_input(b, call.opset() < 2 ? "paddings" : "pads", 1).value_or(Dims());
  const Integers axes = call.integers_or_input(b, "axes", 3).value_or(axes_between(0, x->rank()));
  require(amounts.size() == 2 * axes.size(), "{} pads were given for {} axes", amounts.size(), axes.size());
  op::Pad padding = {Dims(x->rank()), Dims(x->rank())};
  padding.mode = call.choice<PadMode>("mode", {{"constant", PadMode::constant},
                                               {"edge", PadMode::edge},
                                               {"reflect", PadMode::reflect},
                                               {"symmetric", PadMode::symmetric},
                                               {"wrap", PadMode::wrap}});
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = normalize_axis(axes[i], x->rank());
    Dim& before = padding.before[axis] = amounts[i];
    Dim& after = padding.after[axis] = amounts[axes.size() + i];
    // A crop may reach through the input into the padding at its other end, and leave only fill.
    const Dim& size = x->shape[axis];
    if (padding.mode == PadMode::constant && is_less(size + min(before, after), 0) == true) {
      after = size + before + after;
      before = -size;
    }
  }
  Value* fill = call.filled_input(2);
  fill = fill != nullptr ? as_scalar(b, fill) : b.scalar(call.real("value", 0), x->dtype);
  return {b.emit(std::move(padding), {x, fill})};
}

Operands center_crop_pad(Builder& b, Call& call) {
  Value* x = call.input(0);
  const Dims sizes = b.dims_of(call.input(1));
  const Integers axes = call.integers("axes", axes_between(0, x->rank()));
  require(sizes.size() == axes.size(), "{} sizes were given for {} axes", sizes.size(), axes.size());
  op::Pad padding = {Dims(x->rank()), Dims(x->rank())};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = normalize_axis(axes[i], x->rank());
    const Dim growth = sizes[i] - x->shape[axis];
    padding.before[axis] = if_negative(growth, ceil_div(growth, Dim(2)), floor_div(growth, Dim(2)));
    padding.after[axis] = growth - padding.before[axis];
  }
  return {b.emit(std::move(padding), {x, b.scalar(0, x->dtype)})};
}

template <auto rearrange>
Operands move_blocks(Builder& b, Call& call) {
  using compose::DepthOrder;
  const auto order =
      call.choice<DepthOrder>("mode", {{"DCR", DepthOrder::block_major}, {"CRD", DepthOrder::channel_major}});
  return {rearrange(b, call.input(0), call.positive("blocksize"), compose::Channels::first, order)};
}

Operands reverse_sequence(Builder& b, Call& call) {
  return {compose::reverse_sequence(b, call.input(0), call.input(1), call.integer("time_axis", 0),
                                    call.integer("batch_axis", 1))};
}

Operands triangle(Builder& b, Call& call) {
  Value* offset = call.optional_input(1);
  offset = offset != nullptr ? as_scalar(b, offset) : b.from_dim(0);
  const bool upper = call.flag("upper", true);
  return {compose::keep_band(b, call.input(0), upper ? offset : nullptr, upper ? nullptr : offset)};
}

constexpr Operator kMovementOperators[] = {
    {"CenterCropPad", center_crop_pad},
    {"Concat", concat},
    {"Crop", crop},
    {"DepthToSpace", move_blocks<compose::depth_to_space>},
    {"DynamicSlice", slice},
    {"Expand", expand},
    {"Flatten", flatten},
    {"Identity", identity},
    {"Pad", pad},
    {"Reshape", reshape},
    {"ReverseSequence", reverse_sequence},
    {"Shape", shape_of},
    {"Size", count_elements},
    {"Slice", slice},
    {"SpaceToDepth", move_blocks<compose::space_to_depth>},
    {"Split", split},
    {"Squeeze", squeeze},
    {"Tile", tile},
    {"Transpose", transpose},
    {"Trilu", triangle},
    {"Unsqueeze", unsqueeze},
    {"com.microsoft.Trilu", triangle},
};

}  // namespace

OperatorTable movement_operators() {
  return kMovementOperators;
}

}  // namespace strop::onnx
