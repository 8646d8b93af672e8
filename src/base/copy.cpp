// copy_strided, which base/convert.h declares.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/convert.h"
#include "base/odometer.h"

namespace strop {
namespace {

/// One axis of a copy, with its strides in bytes.
struct CopyAxis {
  std::int64_t size = 1;
  std::int64_t from = 0;
  std::int64_t to = 0;
};

/// The fewest axes that describe the copy, in the order in which the target lies in memory.
std::vector<CopyAxis> merged_axes(const Shape& shape, std::int64_t element_size, const Strides& from,
                                  const Strides& to) {
  std::vector<CopyAxis> axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) {
      axes.push_back({shape[axis], from[axis] * element_size, to[axis] * element_size});
    }
  }
  std::ranges::sort(axes, std::greater(), [](const CopyAxis& axis) { return std::abs(axis.to); });

  std::vector<CopyAxis> merged;
  for (const CopyAxis& axis : axes) {
    if (!merged.empty() && merged.back().from == axis.from * axis.size &&
        merged.back().to == axis.to * axis.size) {
      merged.back() = {merged.back().size * axis.size, axis.from, axis.to};
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

/// Copies a matrix of runs tile by tile, so that a transpose uses all of each cache line that it touches.
/// A run has kRun bytes, or `run` where that is zero.
template <std::size_t kRun>
void copy_matrix(CopyAxis rows, CopyAxis columns, std::size_t run, const std::byte* from, std::byte* to) {
  constexpr std::int64_t kTile = 32;
  for (std::int64_t top = 0; top < rows.size; top += kTile) {
    const std::int64_t bottom = std::min(top + kTile, rows.size);
    for (std::int64_t left = 0; left < columns.size; left += kTile) {
      const std::int64_t right = std::min(left + kTile, columns.size);
      for (std::int64_t row = top; row < bottom; ++row) {
        for (std::int64_t column = left; column < right; ++column) {
          std::memcpy(to + row * rows.to + column * columns.to,
                      from + row * rows.from + column * columns.from, kRun == 0 ? run : kRun);
        }
      }
    }
  }
}

auto matrix_copier(std::int64_t run) {
  switch (run) {
    case 1:
      return copy_matrix<1>;
    case 2:
      return copy_matrix<2>;
    case 4:
      return copy_matrix<4>;
    case 8:
      return copy_matrix<8>;
    default:
      return copy_matrix<0>;
  }
}

}  // namespace

void copy_strided(const Shape& shape, std::size_t element_size, const std::byte* from,
                  const Strides& from_strides, std::byte* to, const Strides& to_strides) {
  if (element_count(shape) == 0) {
    return;
  }
  auto run = static_cast<std::int64_t>(element_size);
  std::vector<CopyAxis> axes = merged_axes(shape, run, from_strides, to_strides);
  if (!axes.empty() && axes.back().from == run && axes.back().to == run) {
    run *= axes.back().size;
    axes.pop_back();
  }

  // Columns are the axis that is densest in the target, and rows the one that is densest in the source.
  CopyAxis columns;
  if (!axes.empty()) {
    columns = axes.back();
    axes.pop_back();
  }
  CopyAxis rows;
  if (!axes.empty()) {
    const auto densest = std::ranges::min_element(axes, {}, [](CopyAxis a) { return std::abs(a.from); });
    rows = *densest;
    axes.erase(densest);
  }

  Shape outer;
  Strides outer_from;
  Strides outer_to;
  for (const CopyAxis& axis : axes) {
    outer.push_back(axis.size);
    outer_from.push_back(axis.from);
    outer_to.push_back(axis.to);
  }
  const auto copy = matrix_copier(run);
  for (Odometer at(outer); !at.done(); at.next()) {
    copy(rows, columns, run, from + at.offset(outer_from), to + at.offset(outer_to));
  }
}

}  // namespace strop
