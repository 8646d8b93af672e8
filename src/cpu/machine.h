#pragma once

#include <cstdint>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "cpu/isa.h"

namespace strop::cpu {

inline constexpr std::int64_t kFloatBytes = sizeof(float);
inline constexpr std::int64_t kFloatsPerLine = kCacheLine / kFloatBytes;

/// `count` rounded up to an odd number of units, so that rows this far apart spread over the sets of a cache.
constexpr std::int64_t odd_pitch(std::int64_t count, std::int64_t unit) {
  return (ceil_div(count, unit) | 1) * unit;
}

/// What a plan is made for.
struct Machine {
  Isa isa = kBuiltIsas[0];
  int threads = 1;
  std::int64_t l1_bytes = 32 << 10;  ///< of one core
  std::int64_t l2_bytes = 1 << 20;   ///< of one core
  std::int64_t l3_bytes = 8 << 20;
  /// Whether vector additions have units of their own, beside those that multiply.
  bool separate_adders = false;

  /// This processor, with the best instruction set.
  static Machine local(int threads);

  int lanes() const { return lanes_of(isa); }

  // Estimates need only rank tactics, so they assume one typical core: 4 GHz, two vector units.

  /// The time that one thread takes for so many vector instructions.
  static double seconds_for_vectors(double instructions) { return instructions / 8e9; }

  /// The same for so many operations on single floats, in full vectors.
  double seconds_for(double operations) const { return seconds_for_vectors(operations / lanes()); }

  /// The time that one thread takes to stream so many bytes, out of a set of `working_set` bytes.
  double seconds_to_stream(double bytes, double working_set) const;

  /// How many tasks to cut work into that takes one thread so long and has `most` indivisible parts. It is
  /// one where sharing would cost more than it saves, and otherwise a multiple of the threads if it can be.
  std::int64_t task_count(double seconds, std::int64_t most) const;
};

}  // namespace strop::cpu
