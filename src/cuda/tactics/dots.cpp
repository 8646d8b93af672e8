// The tactics of kernels/dots.cuh.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "cuda/tactics/lines.h"
#include "cuda/tactics/product.h"
#include "cuda/tactics/table.h"
#include "cuda/tactics/weights.h"
#include "graph/query.h"
#include "plan/sparsity.h"

namespace strop::cuda {
namespace {

constexpr int kDotsThreads = 256;

/// The problem as a product of float matrices, without tensor cores.
std::shared_ptr<const Product> matrix_product_of(const Problem& problem) {
  std::optional<Product> product = is_matrix_product(problem.node->op) ? Product::of(problem) : std::nullopt;
  if (!product || product->precision == Precision::int8) {
    return nullptr;
  }
  product->precision = product->precision == Precision::tf32 ? Precision::fp32 : product->precision;
  return std::make_shared<const Product>(*product);
}

struct DotsShape {
  std::int64_t width = 1;
  std::int64_t rows_at_once = 1;
  std::int64_t team_size = 1;

  std::int64_t jobs(const Product& product) const {
    return ceil_div(product.groups() * product.rows(), rows_at_once) * product.columns();
  }
  std::int64_t steps(const Product& product) const { return ceil_div(product.channels(), team_size * width); }
};

void add_dots(Job& job, const Product& product, const DotsShape& shape) {
  const Operand right = product.packed_node != nullptr ? product.staged_right(job) : product.right;
  const Matrix results = Matrix::by_last_axis(product.output.rank());
  const std::int64_t teams = kDotsThreads / shape.team_size;
  KernelWriter kernel("dots", "dots");
  kernel.input("Left", product.left, Matrix::by_last_axis(product.left.rank()));
  kernel.input("Right", right, Matrix::by_last_axis(right.rank()));
  kernel.flag("kRightIsConstant", right.is_constant());
  kernel.epilogue("Finish", product.finish, results);
  kernel.output("Output", product.output, results);
  kernel.number("kRows", product.groups() * product.rows());
  kernel.number("kRowsPerRight", product.rows());
  kernel.number("kColumns", product.columns());
  kernel.number("kDepth", product.channels());
  kernel.number("kWidth", shape.width);
  kernel.number("kRowsAtOnce", shape.rows_at_once);
  kernel.number("kTeamSize", shape.team_size);
  kernel.number("kTeams", teams);
  job.add(std::move(kernel).finish({.blocks = {ceil_div(shape.jobs(product), teams), 1, 1},
                                    .threads = kDotsThreads,
                                    .resident_blocks = shape.rows_at_once == 1 ? 4 : 2}));
}

double estimate_dots(const Product& product, const DotsShape& shape) {
  constexpr double kLoadLatency = 700;
  constexpr double kInstructionsPerCycle = 80;
  const auto steps = static_cast<double>(shape.steps(product));
  const double folding = std::log2(shape.team_size) * 4 + (shape.team_size > 32 ? 30 : 0);
  const auto per_step = static_cast<double>(4 + 3 * shape.width);
  const double instructions = 40 + static_cast<double>(shape.rows_at_once) * (steps * per_step + folding);
  const double threads =
      static_cast<double>(shape.jobs(product) * shape.team_size) / product.chip->multiprocessors;
  const double waiting = std::ceil(steps / 10) * kLoadLatency * std::ceil(threads / (4 * kDotsThreads));
  const double issuing = kLoadLatency + threads * instructions / kInstructionsPerCycle;
  return product.chip->seconds_for(std::max(waiting + 3 * instructions, issuing), product.bytes());
}

/// The weights as [depth, columns].
Operand rows_of_weights(Job& job, const Product& product) {
  const Shape shape = {product.channels(), product.columns()};
  const Node& node = *product.packed_node;
  return job.packed(
      node, "rows", product.storage(), shape, [&node, shape, dtype = product.storage()](std::byte* to) {
        const Strides from = has_transposed_weights(node.op) ? Strides{1, shape[0]} : dense_strides(shape);
        copy_strided(shape, size_of(dtype), weights_as(node, dtype).data(), from, to, dense_strides(shape));
      });
}

void add_sparse(Job& job, const Product& product, std::int64_t column_blocks, std::int64_t split) {
  const Operand parts = job.parts_of(product.output, split);
  KernelWriter kernel("dots", "skip_zeros");
  kernel.input("Left", product.left, Matrix::one_row(product.left.rank()));
  kernel.input("Right", rows_of_weights(job, product), Matrix::by_last_axis(2));
  kernel.output("Output", parts, Matrix::by_last_axis(parts.rank()));
  kernel.number("kColumns", product.columns());
  kernel.number("kDepth", product.channels());
  kernel.number("kWidth", product.piece());
  kernel.number("kSplit", split);
  job.add(std::move(kernel).finish(
      {.blocks = {column_blocks, split, 1}, .threads = kDotsThreads, .resident_blocks = 4}));
  add_summation(job, parts, product.finish, product.output);
}

}  // namespace

std::vector<Offer> offer_dots(const Problem& problem) {
  constexpr std::int64_t kMostRowsAtOnce = 4;
  constexpr double kMostMultiplyAdds = 3e7;
  const std::shared_ptr<const Product> product = matrix_product_of(problem);
  if (!product || (product->rows() > kMostRowsAtOnce && product->multiply_adds() > kMostMultiplyAdds)) {
    return {};
  }
  DotsShape shape = {.width = std::gcd(product->channels(), product->piece()),
                     .rows_at_once = product->batched ? 1 : std::min(product->rows(), kMostRowsAtOnce)};
  const Precision precision = product->packed_node != nullptr ? product->precision : Precision::fp32;
  std::vector<Offer> offers;
  for (; shape.team_size <= kDotsThreads && shape.team_size * shape.width < 2 * product->channels();
       shape.team_size *= 2) {
    offers.push_back({.name = fmt::format("dots_{}", shape.team_size),
                      .seconds = estimate_dots(*product, shape),
                      .prepare = [product, shape](Job& job) { add_dots(job, *product, shape); },
                      .precision = precision,
                      .kin = "dots"});
  }
  return offers;
}

std::vector<Offer> offer_sparse(const Problem& problem) {
  constexpr double kShareRead = 0.55;
  const std::shared_ptr<const Product> product = matrix_product_of(problem);
  if (!product || product->packed_node == nullptr || product->rows() > 1 ||
      is_integer_product(problem.node->op) || product->columns() % product->piece() != 0 ||
      !is_rectified(*problem.node->inputs[0])) {
    return {};
  }
  const Chip& chip = *problem.chip;
  const std::int64_t column_blocks = ceil_div(product->columns(), 32 * product->piece());
  // Every block takes the same number of turns, and all fit the GPU at once.
  const std::int64_t turns = ceil_div(product->channels(), kDotsThreads);
  const std::int64_t split =
      ceil_div(turns, ceil_div(turns, std::max(1L, 4L * chip.multiprocessors / column_blocks)));
  // Zero times infinity is not zero.
  const auto is_finite = [&problem] {
    const Tensor weights = weights_as(*problem.node, DType::f32);
    return std::ranges::all_of(weights.values<float>(), [](float weight) { return std::isfinite(weight); });
  };
  return {{.name = "sparse",
           .seconds = chip.seconds_for(3000, kShareRead * product->bytes()) + chip.seconds_for(1000, 0),
           .prepare = [=](Job& job) { add_sparse(job, *product, column_blocks, split); },
           .precision = product->precision,
           .workspace_bytes = split * product->columns() * sizeof(float),
           .suits = is_finite}};
}

}  // namespace strop::cuda
