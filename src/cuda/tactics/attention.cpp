// Attention as one kernel, kernels/attention.cuh, or as two products and a softmax.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "cuda/tactics/lines.h"
#include "cuda/tactics/product.h"
#include "cuda/tactics/table.h"

namespace strop::cuda {
namespace {

/// The operands, each with all the leading axes of the result.
struct Heads {
  explicit Heads(const Problem& problem)
      : op(*problem.node->as<op::Attention>()), output(problem.outputs[0]) {
    const auto with_heads = [&](const Operand& operand) {
      Shape shape = output.shape();
      std::copy_n(operand.shape().rbegin(), 2, shape.rbegin());
      return operand.broadcast_to(shape);
    };
    queries = with_heads(problem.inputs[0]);
    keys = with_heads(problem.inputs[1]);
    values = with_heads(problem.inputs[2]);
    scores_shape = output.shape();
    scores_shape.back() = key_count();
    if (problem.inputs.size() > 3) {
      mask = problem.inputs[3].broadcast_to(scores_shape);
    }
  }

  std::int64_t query_count() const { return output.shape()[output.rank() - 2]; }
  std::int64_t key_count() const { return keys.shape()[keys.rank() - 2]; }
  std::int64_t key_size() const { return keys.shape().back(); }
  std::int64_t value_size() const { return values.shape().back(); }
  std::int64_t count() const { return output.size() / (query_count() * value_size()); }

  op::Attention op;
  Operand output;
  Operand queries;
  Operand keys;
  Operand values;
  std::optional<Operand> mask;
  Shape scores_shape;
};

/// How a block divides its work.
struct WarpShares {
  int query_warps = 1;
  int key_warps = 1;
  int query_tiles = 1;  ///< of 16, in one warp

  int threads() const { return 32 * query_warps * key_warps; }
  std::int64_t blocks(const Heads& heads) const {
    return heads.count() * ceil_div(heads.query_count(), 16L * query_tiles * query_warps);
  }
};

constexpr std::array<WarpShares, 10> kWarpShares = {{{1, 1, 1},
                                                     {4, 1, 1},
                                                     {4, 1, 2},
                                                     {2, 2, 1},
                                                     {2, 2, 2},
                                                     {1, 4, 1},
                                                     {2, 4, 1},
                                                     {1, 4, 2},
                                                     {1, 8, 1},
                                                     {1, 8, 2}}};

/// Of 8 keys each. Large heads leave fewer registers for them.
int key_tiles_of(const Heads& heads) {
  return std::max(heads.key_size(), heads.value_size()) <= 64 && heads.key_count() > 16 ? 4 : 2;
}

std::size_t merging_bytes(const Heads& heads, const WarpShares& shares) {
  const std::size_t floats = shares.query_tiles * (ceil_div(heads.value_size(), 32) * 16 + 4) + 1;
  return shares.key_warps > 1 ? shares.threads() * floats * sizeof(float) : 0;
}

void add_fused(Job& job, const Heads& heads, DType element, const WarpShares& shares) {
  const Matrix rows = Matrix::by_last_axis(heads.output.rank());
  KernelWriter kernel("attention", "attention");
  kernel.input("Queries", heads.queries, rows);
  kernel.input("Keys", heads.keys, rows);
  kernel.input("Values", heads.values, rows);
  kernel.flag("kHasMask", heads.mask.has_value());
  if (heads.mask) {
    kernel.input("Mask", *heads.mask, rows);
  }
  kernel.output("Output", heads.output, rows);
  kernel.type("Element", kernel_type(element));
  kernel.number("kQueryCount", heads.query_count());
  kernel.number("kKeyCount", heads.key_count());
  kernel.number("kKeySize", heads.key_size());
  kernel.number("kValueSize", heads.value_size());
  kernel.real("kScale", heads.op.scale);
  kernel.flag("kZeroesMasked", heads.op.zero_masked_rows);
  kernel.number("kQueryWarps", shares.query_warps);
  kernel.number("kKeyWarps", shares.key_warps);
  kernel.number("kQueryTiles", shares.query_tiles);
  kernel.number("kKeyTiles", key_tiles_of(heads));
  job.add(std::move(kernel).finish({.blocks = {shares.blocks(heads), 1, 1},
                                    .threads = shares.threads(),
                                    .shared_bytes = merging_bytes(heads, shares)}));
}

double estimate_fused(const Problem& problem, const Heads& heads, const WarpShares& shares) {
  constexpr double kStepLatency = 900;
  const int keys = 8 * key_tiles_of(heads);
  const auto steps = static_cast<double>(ceil_div(heads.key_count(), std::int64_t{keys} * shares.key_warps));
  const auto sizes = static_cast<double>(round_up(heads.key_size(), 32) + round_up(heads.value_size(), 32));
  const double step = keys * (sizes / 16 + shares.query_tiles * (2 + sizes / 50));
  const auto in_turn = static_cast<double>(ceil_div(shares.blocks(heads), problem.chip->multiprocessors));
  const double warps = in_turn * shares.threads() / 32;
  const double merging = shares.key_warps > 1 ? 200 + 40 * shares.key_warps : 0;
  const double cycles =
      steps * std::max(warps * step / 2, std::ceil(warps / 12) * (kStepLatency + step)) + merging;
  return problem.chip->seconds_for(cycles, problem.bytes());
}

std::vector<Offer> fused_offers(const Problem& problem, const Heads& heads) {
  constexpr std::int64_t kLargestHead = 128;
  const DType element = storage_of(problem.precision);
  if (size_of(element) != 2 || heads.key_size() % 8 != 0 || heads.value_size() % 8 != 0) {
    return {};
  }
  std::vector<Offer> offers;
  for (const WarpShares shares : kWarpShares) {
    const bool all_have_keys = (shares.key_warps - 1L) * 8 * key_tiles_of(heads) < heads.key_count();
    const bool fits_registers =
        std::max(heads.key_size(), heads.value_size()) * shares.query_tiles <= kLargestHead;
    if (all_have_keys && fits_registers && merging_bytes(heads, shares) <= problem.chip->shared_bytes) {
      offers.push_back(
          {fmt::format("attention_w{}{}_q{}", shares.query_warps, shares.key_warps, shares.query_tiles),
           estimate_fused(problem, heads, shares), [=](Job& job) { add_fused(job, heads, element, shares); },
           problem.precision});
    }
  }
  return offers;
}

/// The offers for the two products, given where the scores and their softmax lie.
std::array<Offer, 2> products_of(const Problem& problem, const Heads& heads, const Operand& scores,
                                 const Operand& weights) {
  Formula scaling = {.program = {2, {{Function::multiply, {0, 1}}}},
                     .operands = {{.literal = heads.op.scale}},
                     .shape = heads.scores_shape};
  if (heads.mask) {
    scaling.program = {3, {{Function::multiply_add, {0, 1, 2}}}};
    scaling.operands.push_back(*heads.mask);
  }
  Product first = Product::of_matrices(*problem.chip, problem.precision, heads.queries, heads.keys, scaling);
  first.output = scores;
  Product second = Product::of_matrices(*problem.chip, problem.precision, weights, heads.values.transposed(),
                                        {.shape = heads.output.shape()});
  second.output = heads.output;
  return {tilings_of(first).front(), tilings_of(second).front()};
}

Offer composed_offer(const Problem& problem, const Heads& heads) {
  const DType element = storage_of(problem.precision);
  const Operand scores = {DType::f32, Layout::dense(0, heads.scores_shape)};
  const auto [first, second] = products_of(problem, heads, scores, {element, scores.layout});
  const auto prepare = [&problem, heads, element](Job& job) {
    const Operand raw = job.temporary(DType::f32, heads.scores_shape);
    const Operand weights = job.temporary(element, heads.scores_shape);
    const std::array<Offer, 2> products = products_of(problem, heads, raw, weights);
    products[0].prepare(job);
    add_softmax(job, raw, weights, heads.op.zero_masked_rows);
    products[1].prepare(job);
  };
  return {"attention_composed",
          first.seconds + problem.chip->seconds_for(2000, 2 * scores.bytes()) + second.seconds, prepare,
          problem.precision, static_cast<std::size_t>(2 * scores.bytes())};
}

}  // namespace

std::vector<Offer> offer_attention(const Problem& problem) {
  if (problem.node->as<op::Attention>() == nullptr || !is_float(problem.inputs[0].dtype)) {
    return {};
  }
  const Heads heads(problem);
  std::vector<Offer> offers = fused_offers(problem, heads);
  if (element_count(heads.scores_shape) <= kMostElements) {
    offers.push_back(composed_offer(problem, heads));
  }
  return offers;
}

}  // namespace strop::cuda
