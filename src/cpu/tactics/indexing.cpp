// The gathers and scatters. Each pairs a list of slices, one after another, with places in a tensor that its
// indices address; they differ only in how an index becomes an offset.

#include <cstring>
#include <span>

#include "cpu/tactics/copy.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/tasks.h"
#include "cpu/tactics/walk.h"
#include "reference/layout.h"
#include "reference/numbers.h"

namespace strop::cpu {
namespace {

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

  /// Calls `body(slice, offset)` for each of the slices. Fails on an index out of range.
  template <class Body>
  void for_each(Range slices, const Frame& frame, const Body& body) const {
    if (wide_) {
      locate(slices, frame.at<std::int64_t>(buffer_, 0), body);
    } else {
      locate(slices, frame.at<std::int32_t>(buffer_, 0), body);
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

  template <class Index, class Body>
  void locate(Range slices, const Index* indices, const Body& body) const {
    std::int64_t done = slices.begin;
    slices_.for_each_run(slices, [&](const Walk<2>::Offsets& at, std::int64_t count) {
      // With copies of all that it reads, the loop is safe from the body's stores.
      const auto visit = [body, at, count, steps = slices_.run_strides(), indices,
                          first = done](auto offset_of) {
        for (std::int64_t i = 0; i < count; ++i) {
          body(first + i, at[1] + i * steps[1] + offset_of(indices + at[0] + i * steps[0]));
        }
      };
      if (axes_.size() == 1) {
        visit([axis = axes_.front()](const Index* index) { return axis.offset_of(*index); });
      } else {
        visit([axes = std::span(axes_)](const Index* index) {
          std::int64_t offset = 0;
          for (const IndexedAxis& axis : axes) {
            offset += axis.offset_of(*index++);
          }
          return offset;
        });
      }
      done += count;
    });
  }

  int buffer_;
  bool wide_;
  std::vector<IndexedAxis> axes_;
  std::int64_t slice_length_ = 1;
  Walk<2> slices_;  ///< to the first index of each, and to its offset were all its indices zero
};

op::Combine combine_of(const Node& node) {
  const auto* by_elements = node.as<op::ScatterElements>();
  return by_elements != nullptr ? by_elements->combine : node.as<op::ScatterND>()->combine;
}

/// The step that calls `move(place in the tensor, place in the list, bytes)` for each slice.
template <class Move>
Step slice_step(const Job& job, const Layout& tensor, const Layout& list, bool in_order, Move move) {
  const Addresser addresser(job);
  const auto size = static_cast<std::int64_t>(size_of(job.node.output()->dtype));
  const std::int64_t bytes = addresser.slice_length() * size;
  const auto body = [=](Range slices, const Frame& frame) {
    auto* elements = frame.at<std::byte>(tensor.buffer, tensor.offset * size);
    auto* listed = frame.at<std::byte>(list.buffer, list.offset * size);
    const auto move_all = [&](auto element_bytes, auto slice_bytes) {
      addresser.for_each(slices, frame, [=](std::int64_t slice, std::int64_t offset) {
        move(elements + offset * element_bytes, listed + slice * slice_bytes, slice_bytes);
      });
    };
    constexpr std::integral_constant<std::int64_t, sizeof(float)> kOneFloat;
    if (size == kOneFloat && bytes == kOneFloat) {
      move_all(kOneFloat, kOneFloat);
    } else {
      move_all(size, bytes);
    }
  };
  const auto count = static_cast<double>(addresser.count());
  const double moved = 2 * count * static_cast<double>(bytes);
  const double seconds =
      Machine::seconds_for_vectors(4 * count) + job.machine.seconds_to_stream(moved, moved);
  return shared_step(job.machine, in_order ? 0 : seconds, {addresser.count()}, body);
}

std::optional<Cost> assess_gather(const Problem& problem) {
  const bool accepts = holds_any<op::Gather, op::GatherElements, op::GatherND>(problem.node.op);
  return one_pass_if(accepts, problem);
}

void prepare_gather(Job& job) {
  const auto take = [](const std::byte* place, std::byte* result, std::int64_t bytes) {
    std::memcpy(result, place, bytes);
  };
  job.steps.push_back(slice_step(job, job.inputs[0], job.outputs[0], false, take));
}

std::optional<Cost> assess_scatter(const Problem& problem) {
  const Node& node = problem.node;
  const bool accepts = holds_any<op::ScatterElements, op::ScatterND>(node.op) &&
                       (combine_of(node) == op::Combine::replace || node.output()->dtype == DType::f32);
  return one_pass_if(accepts, problem);
}

void prepare_scatter(Job& job) {
  job.steps.push_back(copy_step({{job.node.output()->dtype, job.inputs[0], job.outputs[0]}}, job.machine));
  if (element_count(job.inputs[2].shape) == 0) {
    return;
  }
  const auto put = [combine = combine_of(job.node)](std::byte* place, const std::byte* update,
                                                    std::int64_t bytes) {
    if (combine == op::Combine::replace) {
      std::memcpy(place, update, bytes);
      return;
    }
    const auto* terms = reinterpret_cast<const float*>(update);
    for (float& value : std::span(reinterpret_cast<float*>(place), bytes / sizeof(float))) {
      value = reference::combined(combine, value, *terms++);
    }
  };
  // Slices may coincide, so they go in order.
  job.steps.push_back(slice_step(job, job.outputs[0], job.inputs[2], true, put));
}

}  // namespace

void add_indexing_tactics(std::vector<Tactic>& table) {
  table.push_back({"gather", Access::dense, assess_gather, prepare_gather});
  table.push_back({"scatter", Access::dense, assess_scatter, prepare_scatter});
}

}  // namespace strop::cpu
