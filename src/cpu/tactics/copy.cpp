#include "cpu/tactics/copy.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "base/arithmetic.h"
#include "cpu/kernels/copy.h"
#include "cpu/tactics/tasks.h"
#include "cpu/tactics/walk.h"
#include "graph/permutation.h"

namespace strop::cpu {
namespace {

/// A copy with fewer elements than this for each task goes to one task whole.
constexpr std::int64_t kSmallestShare = 256;

/// The same copy with the fewest axes, in the order in which the target lies in memory.
Copy in_target_order(const Copy& copy) {
  Axes order = axis_range(0, copy.to.rank());
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return std::abs(copy.to.strides[axis]); });
  std::vector<Layout> sides = {copy.from.transposed(order), copy.to.transposed(order)};
  merge_axes(sides, copy.to.rank());
  return {copy.dtype, sides[0], sides[1]};
}

/// One of `count` shares of a copy, cut along the outermost axis that divides well.
Copy share_of(const Copy& copy, std::int64_t index, std::int64_t count) {
  const Shape& shape = copy.to.shape;
  auto size = std::ranges::find_if(shape, [&](std::int64_t n) { return n >= 8 * count; });
  size = size != shape.end() ? size : std::ranges::max_element(shape);
  const auto axis = static_cast<int>(size - shape.begin());
  const bool keeps_vectors_whole = *size >= 4 * kFloatsPerLine * count;
  const Items positions = {*size, keeps_vectors_whole ? kFloatsPerLine : 1};
  const Range share = positions.in(positions.granules().piece(index, count));
  return {copy.dtype, sliced(copy.from, axis, share), sliced(copy.to, axis, share)};
}

/// A copy as a block of three axes for the kernel, and a walk over the others.
class BlockedCopy {
 public:
  /// The copy is in the target's order.
  explicit BlockedCopy(Copy copy) : from_buffer_(copy.from.buffer), to_buffer_(copy.to.buffer) {
    const auto take = [&](int axis) {
      if (axis < 0) {
        return CopyAxis{};
      }
      const CopyAxis taken = {copy.to.shape[axis], copy.from.strides[axis], copy.to.strides[axis]};
      copy = {copy.dtype, without_axes(copy.from, axis), without_axes(copy.to, axis)};
      return taken;
    };
    block_.element_size = size_of(copy.dtype);
    block_.columns = take(copy.to.rank() - 1);
    const auto contiguous = std::ranges::find(copy.from.strides, 1);
    const bool transposes = std::abs(block_.columns.from) > 1 && contiguous != copy.from.strides.end();
    block_.rows =
        take(transposes ? static_cast<int>(contiguous - copy.from.strides.begin()) : copy.to.rank() - 1);
    block_.planes = take(copy.to.rank() - 1);
    blocks_ = Walk<2>({copy.from, copy.to});
  }

  void run(const CopyKernels& kernels, const Frame& frame) const {
    const auto size = static_cast<std::int64_t>(block_.element_size);
    blocks_.for_each({0, blocks_.size()}, [&](const Walk<2>::Offsets& at) {
      kernels.copy(block_, frame.at<std::byte>(from_buffer_, at[0] * size),
                   frame.at<std::byte>(to_buffer_, at[1] * size));
    });
  }

 private:
  int from_buffer_;
  int to_buffer_;
  CopyBlock block_;
  Walk<2> blocks_;
};

/// Lets a copy of an image, as from or to channels first, be a layer of a chain.
std::optional<Bands> copy_bands(const std::vector<Copy>& copies, const CopyKernels& family) {
  if (copies.size() != 1 || copies[0].dtype != DType::f32 || copies[0].to.rank() < 4) {
    return std::nullopt;
  }
  constexpr std::int64_t kFewestPixels = 256;
  const Copy whole = as_image(copies[0]);
  const Shape& shape = whole.to.shape;
  const std::int64_t height = shape[1];
  const std::int64_t pixels_per_row = element_count(shape) / (shape[0] * height * shape.back());
  const auto granule =
      static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(ceil_div(kFewestPixels, pixels_per_row)));
  auto pieces = std::make_shared<std::vector<BlockedCopy>>();
  for (std::int64_t image = 0; image < shape[0]; ++image) {
    for (std::int64_t row = 0; row < height; row += granule) {
      const auto piece = [&](const Layout& layout) {
        return sliced(sliced(layout, 0, {image, image + 1}), 1, {row, std::min(row + granule, height)});
      };
      pieces->emplace_back(in_target_order({whole.dtype, piece(whole.from), piece(whole.to)}));
    }
  }
  Bands bands = {.input_rows = shape[0] * height,
                 .rows = shape[0] * height,
                 .rows_per_image = height,
                 .granule = granule,
                 .input_of = [](Range rows) { return rows; }};
  bands.run = [=, &family](Range rows, const Frame& frame) {
    const auto piece_at = [&](std::int64_t row) {
      return row / height * ceil_div(height, granule) + ceil_div(row % height, granule);
    };
    std::for_each(pieces->begin() + piece_at(rows.begin), pieces->begin() + piece_at(rows.end),
                  [&](const BlockedCopy& piece) { piece.run(family, frame); });
  };
  return bands;
}

}  // namespace

Copy as_image(const Copy& copy) {
  if (copy.from.rank() < 4 || copy.from.strides[1] != 1) {
    return copy;
  }
  Axes order = axis_range(0, copy.from.rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return {copy.dtype, copy.from.transposed(order), copy.to.transposed(order)};
}

Step copy_step(const std::vector<Copy>& copies, const Machine& machine) {
  std::int64_t bytes = 0;
  for (const Copy& copy : copies) {
    bytes += 2 * element_count(copy.to.shape) * static_cast<std::int64_t>(size_of(copy.dtype));
  }
  const std::int64_t tasks = machine.task_count(machine.seconds_to_stream(bytes, bytes), bytes);
  std::vector<std::vector<BlockedCopy>> shares(tasks);
  for (std::int64_t index = 0; index < std::ssize(copies); ++index) {
    const Copy copy = in_target_order(copies[index]);
    const std::int64_t count = element_count(copy.to.shape) < kSmallestShare * tasks ? 1 : tasks;
    const std::int64_t first_task = count == 1 ? index * tasks / std::ssize(copies) : 0;
    for (std::int64_t i = 0; i < count; ++i) {
      const Copy share = count == 1 ? copy : share_of(copy, i, count);
      if (element_count(share.to.shape) > 0) {
        shares[first_task + i].emplace_back(share);
      }
    }
  }
  const auto run = [shares, family = &kernels<CopyKernels>(machine.isa)](std::int64_t task,
                                                                         const Frame& frame) {
    for (const BlockedCopy& copy : shares[task]) {
      copy.run(*family, frame);
    }
  };
  return {.tasks = tasks, .run = run, .bands = copy_bands(copies, kernels<CopyKernels>(machine.isa))};
}

}  // namespace strop::cpu
