#include "cpu/tactics/method.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "cpu/kernels/narrow.h"
#include "cpu/kernels/paired.h"
#include "cpu/tactics/weight_format.h"

namespace strop::cpu {
namespace {

constexpr std::int64_t kMostColumnsForDots = 40;

/// Paired sums mix all terms of a row, so a column that ignores most of them could drown in their rounding.
bool suit_pairing(std::span<const float> weights) {
  return tolerate_rounding(weights) && 4 * std::ranges::count(weights, 0.0F) < std::ssize(weights);
}

struct MethodTraits {
  const char* suffix = "";
  Precision precision = Precision::fp32;
  /// Whether each term is rounded on its own, whatever the size of the others.
  bool plain_sum = true;
  decltype(Tactic::suits) suits = nullptr;
  double handicap = 1;
};

/// True bf16 rounds ten times as much as the integers that the same permit admits. Where those are nearly as
/// quick, as in the shallow and sensitive first layers of a network, they are the better choice.
constexpr double kBf16Handicap = 1.15;

constexpr std::array<MethodTraits, 7> kMethods = {{
    {},
    {"_dots"},
    {"_paired", Precision::fp32, false, suit_pairing},
    {"_bf16", Precision::bf16, true, tolerate_rounding, kBf16Handicap},
    {"_int16", Precision::bf16, false, tolerate_rounding},
    {"_bf16_weights", Precision::bf16, true, tolerate_rounding, kBf16Handicap},
    {"_fp16_weights", Precision::fp16, true, suit_fp16},
}};

const MethodTraits& traits_of(Method method) {
  return kMethods[static_cast<std::size_t>(method)];
}

/// What a method spends, in vector instructions.
struct Effort {
  double term = 0;    ///< on a term of a tile
  double sum = 2;     ///< on starting and finishing a vector of sums
  double vector = 0;  ///< on preparing a vector of a row
  double row = 0;     ///< on preparing a row, besides
};

/// A step of a tile is bound by its arithmetic, by its loads, or by the latency of a multiply-add.
Effort effort_of(Method method, bool paired, double height, double width, const Machine& machine) {
  const auto step = [&](double arithmetic, double latency) {
    return std::max({arithmetic, height + width + 1, latency});
  };
  const double sums = height * width;
  switch (method) {
    case Method::paired:
      return {std::max(0.61 * (sums + 0.5 * (height + width)), 7.0), 5, 9, 70};
    case Method::bf16:
      return {step(sums, 12) / 2, 2, 2, 6};
    case Method::int16:
      if (paired) {
        return {std::max(0.7 * sums, height + width + 2) / 2, 5, 6, 20};
      }
      // Below AVX-512, an addition follows each multiplication.
      return {step(machine.isa == Isa::avx512 ? sums : 1.3 * sums, 8) / 2, 4, 5, 14};
    case Method::bf16_weights:
    case Method::fp16_weights:
      return {step(sums + (machine.separate_adders ? 0.5 : 1.5) * width, 8)};
    default:
      return {step(sums, 8)};
  }
}

}  // namespace

Precision precision_of(Method method) {
  return traits_of(method).precision;
}

const char* suffix_of(Method method) {
  return traits_of(method).suffix;
}

Tactic tactic_by(Method method, const std::string& family, const AssessBy& assess, const PrepareBy& prepare) {
  const MethodTraits& traits = traits_of(method);
  return {.name = family + traits.suffix,
          .access = Access::pitched,
          .assess = [=](const Problem& problem) { return assess(problem, method); },
          .prepare = [=](Job& job) { prepare(job, method); },
          .suits = traits.suits,
          .precision = traits.precision,
          .plain_sum = traits.plain_sum,
          .handicap = traits.handicap};
}

void add_weightless_tactics(std::vector<Tactic>& table, const std::string& family, Isa isa,
                            const AssessBy& assess, const PrepareBy& prepare) {
  for (const Method method : {Method::panels, Method::bf16}) {
    if (is_available(method, isa)) {
      table.push_back(tactic_by(method, family, assess, prepare));
      table.back().access = Access::rows;
      table.back().suits = nullptr;
    }
  }
}

bool is_available(Method method, Isa isa) {
  return (method != Method::bf16 || has_bf16_dots(isa)) && (method != Method::int16 || has_int16_dots(isa));
}

bool is_worthwhile(Method method, std::int64_t depth, std::int64_t columns, const Machine& machine) {
  switch (method) {
    case Method::dots:
      return columns <= kMostColumnsForDots;
    case Method::paired:
      return machine.separate_adders && depth >= 32 && columns >= 3 * machine.lanes();
    case Method::int16:
      return depth >= 16 && depth <= Int16Kernels::kMostTerms;
    default:
      return true;
  }
}

bool pairs_integers(std::int64_t depth, std::int64_t columns, const Machine& machine) {
  return machine.separate_adders && kernels<Int16Kernels>(machine.isa).multiply_paired != nullptr &&
         depth >= 48 && columns > machine.lanes();
}

double product_seconds(Method method, double rows, std::int64_t depth, std::int64_t segments,
                       std::int64_t columns, const Machine& machine) {
  const auto depth_vectors = static_cast<double>(segments * ceil_div(depth / segments, machine.lanes()));
  if (method == Method::dots) {
    const auto count = static_cast<double>(columns);
    return Machine::seconds_for_vectors(
        rows * (depth_vectors * std::max(1.5 * count, rows < 4 ? 8 : 4.0) + 16 * count));
  }
  const ProductKernels& product = kernels<ProductKernels>(machine.isa);
  const auto vectors = static_cast<double>(ceil_div(columns, machine.lanes()));
  const double panels = std::ceil(vectors / product.panel_vectors);
  const bool paired =
      method == Method::paired || (method == Method::int16 && pairs_integers(depth, columns, machine));
  const double tiles =
      std::ceil(rows / (paired ? kernels<PairedKernels>(machine.isa).tile_rows : product.tile_rows));
  const double height = rows / tiles;
  const double width = vectors / panels;
  const Effort effort = effort_of(method, paired, height, width, machine);
  const double tile = effort.term * static_cast<double>(depth) + effort.sum * height * width + 16 +
                      4 * static_cast<double>(segments);
  return Machine::seconds_for_vectors(panels * (tiles * tile + 80) +
                                      rows * (effort.vector * depth_vectors + effort.row));
}

}  // namespace strop::cpu
