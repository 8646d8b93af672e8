#include "import/tflite/sparse.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"
#include "graph/ops.h"

namespace strop::tflite {
namespace {

using Offsets = std::vector<std::int64_t>;

void require_sound(bool condition) {
  require(condition, "the description of its sparse layout is damaged");
}

Offsets indices_of(schema::SparseIndices type, const void* table) {
  require_sound(table != nullptr);
  switch (type) {
    case schema::SparseIndices::Int32Vector:
      return elements_of<std::int64_t>(static_cast<const schema::Int32Vector*>(table)->values());
    case schema::SparseIndices::Uint16Vector:
      return elements_of<std::int64_t>(static_cast<const schema::Uint16Vector*>(table)->values());
    case schema::SparseIndices::Uint8Vector:
      return elements_of<std::int64_t>(static_cast<const schema::Uint8Vector*>(table)->values());
    default:
      return {};
  }
}

/// The children of `parents` on a level that has `size` positions, `stride` apart.
Offsets descend(const Offsets& parents, const schema::SparseLevel& level, std::int64_t size,
                std::int64_t stride) {
  Offsets children;
  if (!level.is_compressed()) {
    const Reservation room(parents.size() * size * sizeof(std::int64_t));
    children.reserve(parents.size() * size);
    for (const std::int64_t parent : parents) {
      for (std::int64_t position = 0; position < size; ++position) {
        children.push_back(parent + position * stride);
      }
    }
    return children;
  }
  const Offsets segments = indices_of(level.segments_type(), level.segments());
  const Offsets positions = indices_of(level.indices_type(), level.indices());
  require_sound(segments.size() == parents.size() + 1 && std::ranges::is_sorted(segments) &&
                segments.front() == 0 && segments.back() <= std::ssize(positions));
  for (std::size_t parent = 0; parent < parents.size(); ++parent) {
    require_sound(segments[parent + 1] - segments[parent] <= size);
    for (std::int64_t child = segments[parent]; child < segments[parent + 1]; ++child) {
      require_sound(positions[child] >= 0 && positions[child] < size);
      children.push_back(parents[parent] + positions[child] * stride);
    }
  }
  return children;
}

}  // namespace

std::vector<std::int64_t> sparse_offsets(const schema::Sparsity& sparsity, const Shape& shape) {
  const auto order = elements_of<int>(sparsity.traversal_order());
  const auto blocked_axes = elements_of<int>(sparsity.block_map());
  const auto levels = elements_of<const schema::SparseLevel*>(sparsity.levels());
  Axes all_axes(shape.size() + blocked_axes.size());
  std::iota(all_axes.begin(), all_axes.end(), 0);
  require_sound(element_count(shape) > 0 && levels.size() == order.size() && order.size() / 2 <= kMostAxes &&
                std::ranges::is_permutation(order, all_axes));

  // The axes within a block follow the tensor's own, which now count blocks.
  Shape sizes = shape;
  Strides strides = dense_strides(shape);
  for (const int axis : blocked_axes) {
    const auto level = std::ranges::find(order, std::ssize(sizes)) - order.begin();
    const std::int64_t block = levels[level]->dense_size();
    require_sound(axis >= 0 && axis < std::ssize(shape) && block > 0 && sizes[axis] % block == 0);
    sizes.push_back(block);
    strides.push_back(strides[axis]);
    sizes[axis] /= block;
    strides[axis] *= block;
  }
  Offsets offsets = {0};
  for (std::size_t level = 0; level < levels.size(); ++level) {
    offsets = descend(offsets, *levels[level], sizes[order[level]], strides[order[level]]);
  }
  return offsets;
}

}  // namespace strop::tflite
