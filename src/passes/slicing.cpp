#include <algorithm>

#include "base/convert.h"
#include "base/odometer.h"
#include "passes/axes.h"
#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

bool is_at_most(const Dim& a, const Dim& b) {
  return is_less(b, a) == false;
}

Patch merge_slices(Node& node, Builder& builder) {
  const auto* outer = node.as<op::Slice>();
  if (outer == nullptr) {
    return {};
  }
  Value* x = node.inputs[0];
  if (std::ranges::all_of(axis_range(0, x->rank()),
                          [&](int axis) { return takes_whole_axis(*outer, x, axis); })) {
    return x;
  }
  const Node* first = produced_by<op::Slice>(x);
  if (first == nullptr) {
    return {};
  }
  op::Slice both = *first->as<op::Slice>();
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (is_less(0, outer->sizes[axis]) != true && outer->starts[axis] != 0 && both.steps[axis] != 1) {
      return {};  // An empty slice may start past the last element, and a step would take that outside.
    }
    both.starts[axis] = both.starts[axis] + outer->starts[axis] * both.steps[axis];
    both.steps[axis] = outer->sizes[axis] == 1 ? 1 : (Dim(both.steps[axis]) * outer->steps[axis]).value();
  }
  both.sizes = outer->sizes;
  return builder.emit(both, first->inputs);
}

/// The piece of one of a Concat's parts that a Slice reads.
struct Piece {
  Value* part = nullptr;
  Dim start;
  Dim size;
};

std::optional<std::vector<Piece>> pieces_between(const Node& concat, const Dim& begin, const Dim& end) {
  const int axis = concat.as<op::Concat>()->axis;
  std::vector<Piece> pieces;
  Dim offset = 0;
  for (auto part = concat.inputs.begin(); part != concat.inputs.end() && !is_at_most(end, offset); ++part) {
    const Dim next = offset + (*part)->shape[axis];
    if (!is_at_most(next, begin)) {
      const Dim first = max(begin, offset);
      const Dim last = min(end, next);
      if (!is_at_most(first, last)) {
        return std::nullopt;
      }
      pieces.push_back({*part, first - offset, last - first});
    }
    offset = next;
  }
  return pieces;
}

Patch slice_before_concat(Node& node, Builder& builder) {
  constexpr std::size_t kMostParts = 256;  // Each of many slices would search all the parts.
  const auto* slice = node.as<op::Slice>();
  const Node* concat = slice != nullptr ? produced_by<op::Concat>(node.inputs[0]) : nullptr;
  if (concat == nullptr || concat->inputs.size() > kMostParts) {
    return {};
  }
  const int axis = concat->as<op::Concat>()->axis;
  if (slice->steps[axis] != 1) {
    return {};
  }
  const auto pieces = pieces_between(*concat, slice->starts[axis], slice->starts[axis] + slice->sizes[axis]);
  if (!pieces || pieces->empty() || (pieces->size() > 1 && !concat->output()->has_one_use())) {
    return {};
  }
  std::vector<Value*> parts;
  for (const Piece& piece : *pieces) {
    op::Slice of_part = *slice;
    of_part.starts[axis] = piece.start;
    of_part.sizes[axis] = piece.size;
    parts.push_back(builder.emit(of_part, {piece.part}));
  }
  return builder.concat(parts, axis);
}

bool is_concat_along(const Node* node, int axis) {
  return node != nullptr && node->as<op::Concat>() != nullptr && node->as<op::Concat>()->axis == axis;
}

/// Acts at the outermost Concat only, so that a long chain is flattened once.
Patch merge_concats(Node& node, Builder& builder) {
  const auto* concat = node.as<op::Concat>();
  if (concat == nullptr ||
      (node.output()->has_one_use() && is_concat_along(node.output()->users[0], concat->axis))) {
    return {};
  }
  std::vector<Value*> parts;
  std::vector<Value*> pending(node.inputs.rbegin(), node.inputs.rend());
  while (!pending.empty()) {
    Value* part = pending.back();
    pending.pop_back();
    if (part->has_one_use() && is_concat_along(part->producer, concat->axis)) {
      pending.insert(pending.end(), part->producer->inputs.rbegin(), part->producer->inputs.rend());
    } else if (part->shape[concat->axis] != 0) {
      parts.push_back(part);
    }
  }
  if (parts.size() == 1) {
    return parts[0];
  }
  return parts.empty() || parts == node.inputs ? Patch() : Patch(builder.concat(parts, concat->axis));
}

/// Whether `second` goes on along `axis` where `first` ends, in the same tensor.
bool continues_slice(const Value* first, const Value* second, int axis) {
  const Node* a = produced_by<op::Slice>(first);
  const Node* b = produced_by<op::Slice>(second);
  if (a == nullptr || b == nullptr || a->inputs != b->inputs) {
    return false;
  }
  const op::Slice& head = *a->as<op::Slice>();
  const op::Slice& tail = *b->as<op::Slice>();
  Dims starts = head.starts;
  starts[axis] = starts[axis] + head.sizes[axis] * head.steps[axis];
  return tail.starts == starts && tail.steps == head.steps;
}

Patch rejoin_slices(Node& node, Builder& builder) {
  const auto* concat = node.as<op::Concat>();
  const auto joins = [&](const Value* a, const Value* b) { return continues_slice(a, b, concat->axis); };
  if (concat == nullptr || std::ranges::adjacent_find(node.inputs, joins) == node.inputs.end()) {
    return {};
  }
  std::vector<Value*> parts;
  for (std::size_t first = 0, end = 1; first < node.inputs.size(); first = end++) {
    Value* part = node.inputs[first];
    Dim size = part->shape[concat->axis];
    for (; end < node.inputs.size() && joins(node.inputs[end - 1], node.inputs[end]); ++end) {
      size = size + node.inputs[end]->shape[concat->axis];
    }
    if (end > first + 1) {
      op::Slice joined = *part->producer->as<op::Slice>();
      joined.sizes[concat->axis] = size;
      part = builder.emit(joined, part->producer->inputs);
    }
    parts.push_back(part);
  }
  return builder.concat(parts, concat->axis);
}

Patch gather_as_slice(Node& node, Builder& builder) {
  const auto* gather = node.as<op::Gather>();
  if (gather == nullptr || !node.inputs[1]->constant || node.inputs[1]->constant->size() == 0) {
    return {};
  }
  const std::vector<std::int64_t> indices = to_vector<std::int64_t>(*node.inputs[1]->constant);
  const Dim& size = node.inputs[0]->shape[gather->axis];
  const auto [lowest, highest] = std::ranges::minmax(indices);
  if (lowest < -kLargestSize || highest > kLargestSize || (lowest < 0) != (highest < 0) ||
      is_less(lowest < 0 ? -lowest - 1 : highest, size) == false) {
    return {};
  }
  const std::int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  const auto is_uneven = [&](std::int64_t a, std::int64_t b) { return b - a != step; };
  if (step == 0 || std::ranges::adjacent_find(indices, is_uneven) != indices.end()) {
    return {};
  }
  const Dim start = lowest < 0 ? size + indices[0] : indices[0];
  return builder.reshape(builder.slice(node.inputs[0], gather->axis, start, std::ssize(indices), step),
                         node.output()->shape);
}

/// A block of a tensor's leading axes.
struct Box {
  Shape starts;
  Shape sizes;
};

/// The box whose positions `indices` lists in row-major order, if it lies within `shape`.
std::optional<Box> box_listed_by(const Tensor& indices, const Dims& shape) {
  const std::vector<std::int64_t> listed = to_vector<std::int64_t>(indices);
  const std::int64_t depth = indices.shape().back();
  Box box{{listed.begin(), listed.begin() + depth}, {listed.end() - depth, listed.end()}};
  for (std::int64_t axis = 0; axis < depth; ++axis) {
    const std::int64_t last = box.sizes[axis];
    if (box.starts[axis] < 0 || last < box.starts[axis] || is_less(last, shape[axis]) != true) {
      return std::nullopt;
    }
    box.sizes[axis] = last - box.starts[axis] + 1;
  }
  if (element_count(box.sizes) != indices.size() / depth) {
    return std::nullopt;
  }
  auto index = listed.begin();
  for (Odometer at(box.sizes); !at.done(); at.next()) {
    for (std::int64_t axis = 0; axis < depth; ++axis) {
      if (*index++ != box.starts[axis] + at[axis]) {
        return std::nullopt;
      }
    }
  }
  return box;
}

/// `x` with `block` in place of the box, where the axes before `axis` are already cut to the box.
Value* with_block(Builder& builder, Value* x, Value* block, const Box& box, int axis) {
  if (axis == std::ssize(box.starts)) {
    return block;
  }
  const std::int64_t start = box.starts[axis];
  const std::int64_t end = start + box.sizes[axis];
  std::vector<Value*> parts = {
      with_block(builder, builder.slice(x, axis, start, end - start), block, box, axis + 1)};
  if (start > 0) {
    parts.insert(parts.begin(), builder.slice(x, axis, 0, start));
  }
  if (x->shape[axis] != end) {
    parts.push_back(builder.slice(x, axis, end, x->shape[axis] - end));
  }
  return builder.concat(parts, axis);
}

Patch scatter_as_concat(Node& node, Builder& builder) {
  const auto* scatter = node.as<op::ScatterND>();
  if (scatter == nullptr || scatter->combine != op::Combine::replace || !node.inputs[1]->constant ||
      node.inputs[1]->constant->size() == 0) {
    return {};
  }
  Value* x = node.inputs[0];
  const std::optional<Box> box = box_listed_by(*node.inputs[1]->constant, x->shape);
  if (!box) {
    return {};
  }
  Dims block = x->shape;
  std::ranges::copy(box->sizes, block.begin());
  return with_block(builder, x, reshaped(builder, node.inputs[2], block), *box, 0);
}

Patch pad_as_slice(Node& node, Builder& builder) {
  const auto* pad = node.as<op::Pad>();
  const auto only_crops = [](const Dims& amounts) {
    return std::ranges::all_of(amounts, [](const Dim& amount) { return is_at_most(amount, 0); });
  };
  if (pad == nullptr || !only_crops(pad->before) || !only_crops(pad->after)) {
    return {};
  }
  op::Slice slice = whole_of(node.output());
  std::ranges::transform(pad->before, slice.starts.begin(), std::negate());
  return builder.emit(slice, {node.inputs[0]});
}

/// A producer can write into a Concat in place, whereas a Pad copies.
Patch pad_as_concat(Node& node, Builder& builder) {
  const auto* pad = node.as<op::Pad>();
  if (pad == nullptr || pad->mode != op::PadMode::constant) {
    return {};
  }
  Value* x = node.inputs[0];
  Axes axes = axis_range(0, x->rank());
  std::erase_if(axes, [&](int axis) { return pad->before[axis] == 0 && pad->after[axis] == 0; });
  if (axes.size() != 1 || !is_at_most(0, pad->before[axes[0]]) || !is_at_most(0, pad->after[axes[0]])) {
    return {};
  }
  const int axis = axes[0];
  const auto border = [&](const Dim& amount) {
    Dims shape = x->shape;
    shape[axis] = amount;
    return builder.expand(node.inputs[1], shape);
  };
  return builder.concat({border(pad->before[axis]), x, border(pad->after[axis])}, axis);
}

}  // namespace

Rules slicing_rules() {
  return {
      {"merge slices", merge_slices},         {"slice before a concat", slice_before_concat},
      {"merge concats", merge_concats},       {"rejoin slices", rejoin_slices},
      {"gather as a slice", gather_as_slice}, {"scatter as a concat", scatter_as_concat},
      {"pad as a slice", pad_as_slice},
  };
}

Rules padding_rules() {
  return {{"pad as a concat", pad_as_concat}};
}

}  // namespace strop::passes
