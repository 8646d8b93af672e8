#pragma once

// The ways to multiply rows by a constant matrix: where each applies, and what it costs.

#include <string>

#include "cpu/tactic.h"

namespace strop::cpu {

/// The keys of packed weights hold these numbers.
enum class Method : std::uint8_t {
  panels,        ///< vectors run across the columns
  dots,          ///< vectors run along the sum, for a matrix too narrow to fill one
  paired,        ///< as panels, in fewer multiplications: see kernels/paired.h
  bf16,          ///< as panels, two terms at once: see kernels/narrow.h
  int16,         ///< as bf16, in scaled integers, which keep more digits
  bf16_weights,  ///< as panels, with weights that are widened as they are loaded
  fp16_weights,
};

/// The methods that differ only in how weights are stored.
inline constexpr Method kWeightFormats[] = {Method::panels, Method::bf16_weights, Method::fp16_weights};

/// The permit that a method needs.
Precision precision_of(Method method);

/// What a method adds to the name of a tactic.
const char* suffix_of(Method method);

using AssessBy = std::function<std::optional<Cost>(const Problem&, Method)>;
using PrepareBy = std::function<void(Job&, Method)>;

/// The row of the table that applies a method to pitched tensors, named after it and its `family`.
Tactic tactic_by(Method method, const std::string& family, const AssessBy& assess, const PrepareBy& prepare);

/// Adds the rows, in float32 and bf16, of a family that multiplies activations with any row strides.
void add_weightless_tactics(std::vector<Tactic>& table, const std::string& family, Isa isa,
                            const AssessBy& assess, const PrepareBy& prepare);

/// Whether this processor has the method's instructions.
bool is_available(Method method, Isa isa);

/// Whether the method can take such a matrix, and beat plain panels at some number of rows.
bool is_worthwhile(Method method, std::int64_t depth, std::int64_t columns, const Machine& machine);

/// Whether Method::int16 gains from pairing terms, as Method::paired does.
bool pairs_integers(std::int64_t depth, std::int64_t columns, const Machine& machine);

/// The size of one packed weight.
inline std::int64_t weight_bytes(Method method) {
  return precision_of(method) == Precision::fp32 ? kFloatBytes : kFloatBytes / 2;
}

/// The time of a product on one thread with its operands in cache, for sums of `segments` pieces.
double product_seconds(Method method, double rows, std::int64_t depth, std::int64_t segments,
                       std::int64_t columns, const Machine& machine);

}  // namespace strop::cpu
