#include "cuda/tactics/product.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "base/odometer.h"
#include "cuda/tactics/map.h"
#include "cuda/tactics/table.h"
#include "cuda/tactics/weights.h"
#include "graph/query.h"

namespace strop::cuda {
namespace {

Product convolution_of(const Problem& problem, const Slides& slides, std::int64_t groups) {
  Layout left = problem.inputs[0].layout;
  const int last = left.rank() - 1;
  const std::int64_t channels = left.shape[last] / groups;
  left.shape[last] = channels;
  left.shape.insert(left.shape.begin() + last, groups);
  left.strides.insert(left.strides.begin() + last, channels * left.strides[last]);
  return {.chip = problem.chip,
          .precision = problem.precision,
          .left = problem.inputs[0].with(left),
          .images_and_groups = {{0}, {last}},
          .window_axes = last - 1,
          .slides = slides,
          .outputs = problem.epilogue.shape.back() / groups,
          .packed_node = problem.node,
          .finish = problem.epilogue};
}

void join_pool(Product& product, const Problem& problem) {
  const Slides pools = *Slides::of(*problem.pool);
  for (std::size_t axis = 0; axis < pools.axes.size(); ++axis) {
    product.slides.axes[axis].pool = pools.axes[axis].size;
    product.slides.axes[axis].places = pools.axes[axis].output;
  }
  product.pooling = problem.pool->as<op::Pool>()->pooling;
  product.pool_finish = problem.pool_epilogue;
}

/// Whether the last axis is contiguous, and every line of it is aligned to so many elements.
bool has_aligned_lines(const Layout& layout, std::int64_t elements) {
  return run_of(layout, Matrix::by_last_axis(layout.rank())) % elements == 0;
}

/// Writes [groups, phases, outputs, pitch], where a row has the taps one after another, each with its padded
/// channels.
void pack_columns(const Product& product, DType dtype, std::byte* to) {
  const Node& node = *product.packed_node;
  const Tensor weights = weights_as(node, dtype);
  const auto size = static_cast<std::int64_t>(size_of(dtype));
  const std::int64_t pitch = product.pitch();
  const std::int64_t all_outputs = product.groups() * product.outputs;
  std::memset(to, 0, product.groups() * product.columns() * pitch * size);

  const Shape block = {product.groups(), product.outputs, product.channels()};
  const Strides from_strides = has_transposed_weights(node.op) ? Strides{0, product.channels(), 1}
                                                               : Strides{product.outputs, 1, all_outputs};
  const auto& [depth, height, width] = product.slides.axes;
  const std::int64_t taps = product.slides.all(&Slide::size);
  std::int64_t index = 0;
  for (Odometer at({depth.phases, height.phases, width.phases, depth.size, height.size, width.size});
       !at.done(); at.next(), ++index) {
    std::int64_t source = 0;
    bool has_weight = true;
    for (int axis = 0; axis < 3; ++axis) {
      const Slide& slide = product.slides.axes[axis];
      const std::int64_t weight = slide.weights[at[axis] * slide.size + at[axis + 3]];
      source = source * (std::ranges::max(slide.weights) + 1) + weight;
      has_weight = has_weight && weight >= 0;
    }
    if (has_weight) {
      const std::int64_t start =
          index / taps * product.outputs * pitch + index % taps * product.padded_channels();
      copy_strided(block, size, weights.data() + source * product.channels() * all_outputs * size,
                   from_strides, to + start * size, {product.columns() * pitch, pitch, 1});
    }
  }
}

}  // namespace

bool joins_its_producer(const Node& pool) {
  constexpr std::uint64_t kMostCells = 8;
  const std::optional<Slides> slides = pool.as<op::Pool>() != nullptr ? Slides::of(pool) : std::nullopt;
  if (!slides || !pool.inputs[0]->has_one_use() || pool.inputs[0]->producer == nullptr ||
      pool.inputs[0]->dtype != DType::f32) {
    return false;
  }
  const Node& producer = *pool.inputs[0]->producer;
  const auto tiles_its_input = [](const Slide& axis) {
    return axis.size == axis.step && axis.dilation == 1 && axis.before == 0 &&
           axis.output * axis.size <= axis.input;
  };
  const auto cells = static_cast<std::uint64_t>(slides->all(&Slide::size));
  return producer.as<op::Conv>() != nullptr && Slides::of(producer) && has_fixed_weights(producer) &&
         !is_depthwise(producer) && element_count(to_shape(producer.inputs[0]->shape)) > 0 &&
         std::ranges::all_of(slides->axes, tiles_its_input) && cells > 1 && cells <= kMostCells &&
         std::has_single_bit(cells);
}

std::optional<Product> Product::of(const Problem& problem) {
  const Node& node = *problem.node;
  const std::optional<Slides> slides = Slides::of(node);
  Product product;
  if (slides && node.as<op::Pool>() == nullptr && !is_depthwise(node) && has_fixed_weights(node)) {
    product = convolution_of(problem, *slides, groups_of(node.op));
  } else if (is_matrix_product(node.op)) {
    const Operand& right = problem.inputs[1];
    product = of_matrices(*problem.chip, problem.precision, problem.inputs[0],
                          has_transposed_weights(node.op) ? right : right.transposed(), problem.epilogue);
    product.packed_node = has_fixed_weights(node) && !product.batched ? &node : nullptr;
  } else {
    return std::nullopt;
  }
  product.output = problem.outputs[0];
  if (problem.pool != nullptr) {
    join_pool(product, problem);
  }

  if (is_float(product.left.dtype)) {
    // Floats may meet weights in bytes, which packing turns into floats.
    const bool is_plain =
        !is_integer_product(node.op) || (product.packed_node != nullptr && problem.inputs[2].literal == 0.0F);
    return is_plain ? std::optional(product) : std::nullopt;
  }
  if (!is_integer_product(node.op) || product.left.dtype != DType::u8 || product.packed_node == nullptr ||
      !has_symmetric_weights(node)) {
    return std::nullopt;
  }
  product.precision = Precision::int8;
  product.zero_point = problem.inputs[2];
  return product;
}

Product Product::of_matrices(const Chip& chip, Precision precision, const Operand& left, const Operand& right,
                             Formula finish) {
  const int rank = static_cast<int>(finish.shape.size());
  Shape left_shape = finish.shape;
  left_shape.back() = left.shape().back();
  Shape right_shape = left_shape;
  right_shape[rank - 2] = finish.shape.back();
  const bool batched = right.size() > right_shape[rank - 2] * right_shape[rank - 1];
  const Matrix by_matrix = {{rank - 2}, axis_range(0, rank - 2)};
  const Matrix by_row = {axis_range(0, rank - 1), {}};
  return {.chip = &chip,
          .precision = precision,
          .left = left.broadcast_to(left_shape),
          .images_and_groups = batched ? by_matrix : by_row,
          .outputs = finish.shape.back(),
          .batched = batched,
          .right = batched ? right.broadcast_to(right_shape) : right,
          .finish = std::move(finish)};
}

std::int64_t Product::padded_channels() const {
  const std::int64_t narrowest = piece() / 4;
  return round_up(channels(), channels() <= 2 * narrowest ? narrowest : piece());
}

std::int64_t Product::pitch() const {
  return round_up(depth(), piece());
}

double Product::multiply_adds() const {
  return static_cast<double>(groups() * rows()) * static_cast<double>(columns() * depth());
}

double Product::bytes() const {
  return left.bytes() + static_cast<double>(groups() * columns() * pitch() * size_of(storage())) +
         output.bytes();
}

bool Product::needs_staging() const {
  return left.dtype != storage() || channels() != padded_channels() ||
         !has_aligned_lines(left.layout, std::min(channels(), piece()));
}

Operand Product::staged_left(Job& job) const {
  return needs_staging() ? add_staging(job, left, storage(), padded_channels()) : left;
}

Operand Product::staged_right(Job& job) const {
  if (packed_node != nullptr) {
    const DType dtype = precision == Precision::int8 ? DType::i8 : storage();
    return job.packed(*packed_node, "columns", dtype, {groups(), columns(), pitch()},
                      [product = *this, dtype](std::byte* to) { pack_columns(product, dtype, to); });
  }
  const bool is_ready = right.dtype == storage() && has_aligned_lines(right.layout, piece());
  return is_ready ? right : add_staging(job, right, storage(), pitch());
}

Operand Product::column_sums(Job& job) const {
  return job.packed(
      *packed_node, "sums", DType::i32, {groups(), columns()}, [product = *this](std::byte* to) {
        const std::int64_t pitch = product.pitch();
        const Tensor columns(DType::i8, {product.groups() * product.columns(), pitch});
        pack_columns(product, DType::i8, columns.data());
        for (std::int64_t column = 0; column < columns.shape()[0]; ++column) {
          const std::span weights = columns.values<std::int8_t>().subspan(column * pitch, pitch);
          reinterpret_cast<std::uint32_t*>(to)[column] = std::accumulate(weights.begin(), weights.end(), 0U);
        }
      });
}

}  // namespace strop::cuda
