// The gathers and scatters. Each pairs a list of slices, one after another, with places in a tensor that its
// indices address; they differ only in how an index becomes an offset.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cpu/tactics/copy.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/walk.h"
#include "reference/layout.h"

namespace strop::cpu {
namespace {

/// Offsets are found, and slices moved, so many at a time.
constexpr std::int64_t kSlicesAtOnce = 256;

/// Finds the slices of a dense tensor that a node's indices address.
class Addresser {
 public:
  explicit Addresser(const Job& job)
      : buffer_(job.inputs[1].buffer), wide_(job.node.inputs[1]->dtype == DType::i64) {
    const Shape& shape = job.inputs[0].shape;
    const Strides strides = dense_strides(shape);
    Layout indices = job.inputs[1];
    Strides bases;  // how the offset in the tensor follows the axes of `indices`
    Range indexed;
    if (const auto* gather = job.node.as<op::Gather>()) {
      indexed = {gather->axis, gather->axis + 1};
      indices = {indices.buffer,
                 indices.offset,
                 {element_count({shape.begin(), shape.begin() + gather->axis}), element_count(indices.shape)},
                 {0, 1}};
      bases = {shape[gather->axis] * strides[gather->axis], 0};
    } else if (holds_any<op::GatherND, op::ScatterND>(job.node.op)) {
      const auto* gather_nd = job.node.as<op::GatherND>();
      const int batch_axes = gather_nd != nullptr ? gather_nd->batch_axes : 0;
      indexed = {batch_axes, batch_axes + indices.shape.back()};
      indices = without_axes(indices, indices.rank() - 1);
      bases.assign(strides.begin(), strides.begin() + batch_axes);
      bases.resize(indices.rank(), 0);
    } else {
      const auto* scatter = job.node.as<op::ScatterElements>();
      const int axis = scatter != nullptr ? scatter->axis : job.node.as<op::GatherElements>()->axis;
      indexed = {axis, axis + 1};
      bases = strides;
      bases[axis] = 0;
    }
    for (std::int64_t axis = indexed.begin; axis < indexed.end; ++axis) {
      axes_.push_back({shape[axis], strides[axis]});
    }
    if (!holds_any<op::GatherElements, op::ScatterElements>(job.node.op)) {
      slice_length_ = element_count({shape.begin() + indexed.end, shape.end()});
    }
    slices_ = Walk<2>({indices, {0, 0, indices.shape, bases}});
  }

  std::int64_t count() const { return slices_.size(); }
  std::int64_t slice_length() const { return slice_length_; }

  /// Calls `body(first, offsets)` for the slices in batches. Fails on an index out of range.
  template <class Body>
  void for_each_batch(Range slices, const Frame& frame, const Body& body) const {
    std::array<std::int64_t, kSlicesAtOnce> offsets;
    for (std::int64_t first = slices.begin; first < slices.end; first += kSlicesAtOnce) {
      const Range batch = {first, std::min(first + kSlicesAtOnce, slices.end)};
      if (wide_) {
        locate(batch, frame.at<std::int64_t>(buffer_, 0), offsets.data());
      } else {
        locate(batch, frame.at<std::int32_t>(buffer_, 0), offsets.data());
      }
      body(first, std::span(offsets).first(batch.size()));
    }
  }

 private:
  struct IndexedAxis {
    std::int64_t size;
    std::int64_t stride;

    std::int64_t offset_of(std::int64_t index) const {
      if (static_cast<std::uint64_t>(index) >= static_cast<std::uint64_t>(size)) [[unlikely]] {
        index = reference::checked_index(index, size);
      }
      return index * stride;
    }
  };

  template <class Index>
  void locate(Range slices, const Index* indices, std::int64_t* offsets) const {
    const Walk<2>::Offsets steps = slices_.run_strides();
    slices_.for_each_run(slices, [&](const Walk<2>::Offsets& at, std::int64_t count) {
      const Index* tuple = indices + at[0];
      std::int64_t base = at[1];
      const std::span run(std::exchange(offsets, offsets + count), count);
      if (axes_.size() == 1) {
        const IndexedAxis axis = axes_.front();
        for (std::int64_t& offset : run) {
          offset =
              std::exchange(base, base + steps[1]) + axis.offset_of(*std::exchange(tuple, tuple + steps[0]));
        }
        return;
      }
      for (std::int64_t& offset : run) {
        offset = std::exchange(base, base + steps[1]);
        const Index* index = std::exchange(tuple, tuple + steps[0]);
        for (const IndexedAxis& axis : axes_) {
          offset += axis.offset_of(*index++);
        }
      }
    });
  }

  int buffer_;
  bool wide_;
  std::vector<IndexedAxis> axes_;
  std::int64_t slice_length_ = 1;
  Walk<2> slices_;  ///< to the first index of each, and to its offset were all its indices zero
};

/// Moves slices between a list and their places in a tensor.
struct SliceMove {
  std::byte* tensor;
  std::byte* list;
  std::span<const std::int64_t> offsets;
  std::int64_t element_size;
  std::int64_t slice_bytes;
};

using SliceMover = void (*)(SliceMove);

/// A slice has kBytes, where that is not zero.
template <bool kGathers, std::int64_t kBytes>
void move_slices(SliceMove move) {
  const std::int64_t bytes = kBytes != 0 ? kBytes : move.slice_bytes;
#pragma GCC unroll 4
  for (const std::int64_t offset : move.offsets) {
    std::byte* place = move.tensor + offset * move.element_size;
    std::memcpy(kGathers ? move.list : place, kGathers ? place : move.list, bytes);
    move.list += bytes;
  }
}

template <op::Combine kCombine>
void combine_float_slices(SliceMove move) {
  const auto* update = reinterpret_cast<const float*>(move.list);
  for (const std::int64_t offset : move.offsets) {
    for (float& value :
         std::span(reinterpret_cast<float*>(move.tensor) + offset, move.slice_bytes / sizeof(float))) {
      const float other = *update++;
      if constexpr (kCombine == op::Combine::add || kCombine == op::Combine::multiply) {
        value = kCombine == op::Combine::add ? value + other : value * other;
      } else {
        const bool stays = kCombine == op::Combine::minimum ? value < other : value > other;
        value = stays || std::isnan(value) ? value : other;
      }
    }
  }
}

template <bool kGathers>
SliceMover mover_for(std::int64_t slice_bytes) {
  switch (slice_bytes) {
    case 4:
      return move_slices<kGathers, 4>;
    case 8:
      return move_slices<kGathers, 8>;
    case 16:
      return move_slices<kGathers, 16>;
    default:
      return move_slices<kGathers, 0>;
  }
}

op::Combine combine_of(const Node& node) {
  const auto* by_elements = node.as<op::ScatterElements>();
  return by_elements != nullptr ? by_elements->combine : node.as<op::ScatterND>()->combine;
}

SliceMover scatterer_for(op::Combine combine, std::int64_t slice_bytes) {
  switch (combine) {
    case op::Combine::add:
      return combine_float_slices<op::Combine::add>;
    case op::Combine::multiply:
      return combine_float_slices<op::Combine::multiply>;
    case op::Combine::minimum:
      return combine_float_slices<op::Combine::minimum>;
    case op::Combine::maximum:
      return combine_float_slices<op::Combine::maximum>;
    default:
      return mover_for<false>(slice_bytes);
  }
}

/// A gather's slices are shared between tasks. A scatter's go in order, since they may coincide.
Step slice_step(const Job& job, const Layout& tensor, const Layout& list, bool gathers) {
  const Addresser addresser(job);
  const auto size = static_cast<std::int64_t>(size_of(job.node.output()->dtype));
  const std::int64_t bytes = addresser.slice_length() * size;
  const SliceMover move = gathers ? mover_for<true>(bytes) : scatterer_for(combine_of(job.node), bytes);
  const auto body = [=](Range slices, const Frame& frame) {
    addresser.for_each_batch(slices, frame, [&](std::int64_t first, std::span<const std::int64_t> offsets) {
      move({frame.at<std::byte>(tensor.buffer, tensor.offset * size),
            frame.at<std::byte>(list.buffer, list.offset * size + first * bytes), offsets, size, bytes});
    });
  };
  const auto count = static_cast<double>(addresser.count());
  const double moved = 2 * count * static_cast<double>(bytes);
  const double seconds =
      Machine::seconds_for_vectors(8 * count) + job.machine.seconds_to_stream(moved, moved);
  return shared_step(job.machine, gathers ? seconds : 0, {addresser.count()}, body);
}

std::optional<Cost> assess_gather(const Problem& problem) {
  const bool accepts = holds_any<op::Gather, op::GatherElements, op::GatherND>(problem.node.op);
  return accepts ? std::optional(one_pass(problem)) : std::nullopt;
}

void prepare_gather(Job& job) {
  job.steps.push_back(slice_step(job, job.inputs[0], job.outputs[0], true));
}

std::optional<Cost> assess_scatter(const Problem& problem) {
  const Node& node = problem.node;
  const bool accepts = holds_any<op::ScatterElements, op::ScatterND>(node.op) &&
                       (combine_of(node) == op::Combine::replace || node.output()->dtype == DType::f32);
  return accepts ? std::optional(one_pass(problem)) : std::nullopt;
}

void prepare_scatter(Job& job) {
  job.steps.push_back(copy_step({{job.node.output()->dtype, job.inputs[0], job.outputs[0]}}, job.machine));
  if (element_count(job.inputs[2].shape) > 0) {
    job.steps.push_back(slice_step(job, job.outputs[0], job.inputs[2], false));
  }
}

}  // namespace

void add_indexing_tactics(std::vector<Tactic>& table) {
  table.push_back({"gather", Access::dense, assess_gather, prepare_gather});
  table.push_back({"scatter", Access::dense, assess_scatter, prepare_scatter});
}

}  // namespace strop::cpu
