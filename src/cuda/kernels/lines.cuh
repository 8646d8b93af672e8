#pragma once

// Reductions, softmax and normalisation. Each row of the input is a line, which one team of threads takes.
//
// Config: Input, Finish, Output, kLines, kLength, kWidth, kTeamSize, kTeams and kInterleaved.

#include "epilogue.cuh"
#include "team.cuh"

/// A thread's share of its team's line. A short one stays in registers, and a long one is read each time.
template <class Config>
class Line {
 public:
  using Threads = Team<Config::kTeamSize, Config::kTeams, Config::kInterleaved>;

  __forceinline__ explicit Line(const Arguments& arguments)
      : arguments_(arguments), row_(smaller(Threads::number(), Config::kLines - 1)) {
    await_inputs();
    if constexpr (kIsHeld) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const unsigned column = smaller(column_at(step), Config::kLength - kWidth);
        held_[step] = Config::Input::template read<kWidth>(arguments_, row_, column);
        if constexpr (Config::kRewrites) {
          operands_[step] = Config::Finish::template fetch<kWidth>(arguments_, row_, column);
        }
      }
    }
  }

  /// Combines `term(value, position)` over the whole line.
  template <class T, class Term, class Combine>
  __forceinline__ T fold(T identity, const Term& term, const Combine& combine) const {
    T result = identity;
    for_each_piece([&](int /*step*/, unsigned column, const Raw& raw) {
#pragma unroll
      for (int at = 0; at < kWidth; ++at) {
        result = combine(result, term(raw[at], column + at));
      }
    });
    return Threads::fold(result, combine);
  }

  template <class Term>
  __forceinline__ float sum(const Term& term) const {
    return fold(
        0.0F, [&](float value, unsigned /*position*/) { return term(value); }, function::add<float>);
  }

  /// Writes `change(value)` for every element, through the epilogue.
  template <class Change>
  __forceinline__ void rewrite(const Change& change) const {
    if (Threads::number() >= Config::kLines) {
      return;
    }
    for_each_piece([&](int step, unsigned column, const Raw& raw) {
      Vector<float, kWidth> values;
#pragma unroll
      for (int at = 0; at < kWidth; ++at) {
        values[at] = change(raw[at]);
      }
      const Operands operands =
          kIsHeld ? operands_[step] : Config::Finish::template fetch<kWidth>(arguments_, row_, column);
      Config::Output::store(arguments_, row_, column, Config::Finish::apply(values, operands));
    });
  }

  /// Writes the line's one result, through the epilogue.
  template <class T>
  void write(T result) const {
    if (Threads::number() < Config::kLines && Threads::member() == 0) {
      const auto operands = Config::Finish::template fetch<1>(arguments_, row_, 0);
      Config::Output::store(arguments_, row_, 0, Config::Finish::apply(Vector<T, 1>{result}, operands));
    }
  }

 private:
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kSteps = ceil_div(Config::kLength, Config::kTeamSize* kWidth);
  static constexpr bool kIsHeld = kSteps * kWidth <= 16;
  static constexpr int kUnrolled = kIsHeld ? kSteps : 4;

  using Raw = typename Config::Input::template Raw<kWidth>;
  using Operands = typename Config::Finish::template Operands<kWidth>;

  static unsigned column_at(int step) {
    return (step * Config::kTeamSize + Threads::member()) * kWidth;
  }

  template <class Visit>
  __forceinline__ void for_each_piece(const Visit& visit) const {
#pragma unroll kUnrolled
    for (int step = 0; step < kSteps; ++step) {
      const unsigned column = column_at(step);
      const unsigned inside = smaller(column, Config::kLength - kWidth);
      const Raw raw = kIsHeld ? held_[step] : Config::Input::template read<kWidth>(arguments_, row_, inside);
      if (column < Config::kLength) {
        visit(step, column, raw);
      }
    }
  }

  const Arguments& arguments_;
  unsigned row_;
  Raw held_[kIsHeld ? kSteps : 1];
  Operands operands_[kIsHeld ? kSteps : 1];
};

inline float itself(float value, unsigned /*position*/) {
  return value;
}

/// As op::Reduction.
enum class Reduction { sum, mean, product, minimum, maximum };

/// Config also has kReduction.
template <class Config>
void reduce(const Arguments& arguments) {
  const Line<Config> line(arguments);
  if constexpr (Config::kReduction == Reduction::product) {
    line.write(line.fold(1.0F, itself, function::multiply<float>));
  } else if constexpr (Config::kReduction == Reduction::minimum) {
    line.write(line.fold(kInfinity, itself, function::minimum<float>));
  } else if constexpr (Config::kReduction == Reduction::maximum) {
    line.write(line.fold(-kInfinity, itself, function::maximum<float>));
  } else {
    const float sum = line.fold(0.0F, itself, function::add<float>);
    line.write(Config::kReduction == Reduction::mean ? sum / Config::kLength : sum);
  }
}

/// Config also has kLargest and kLastOfTies. A NaN beats every number.
template <class Config>
void find_extreme(const Arguments& arguments) {
  using Key = unsigned long long;
  const auto key_of = [](float value, unsigned position) {
    const unsigned bits =
        __float_as_uint((Config::kLargest ? value : -value) + 0.0F);  // zeros lose their sign
    const unsigned rank = value != value ? ~0U : bits >> 31 != 0 ? ~bits : bits | 1U << 31;
    return static_cast<Key>(rank) << 32 | (Config::kLastOfTies ? position : ~position);
  };
  const Line<Config> line(arguments);
  const auto tie_break = static_cast<unsigned>(line.fold(Key(0), key_of, function::maximum<Key>));
  line.write(Config::kLastOfTies ? tie_break : ~tie_break);
}

/// Config also has kLogarithm, and kZeroesMasked, by which a line of minus infinity gives zeros.
template <class Config>
void softmax(const Arguments& arguments) {
  const Line<Config> line(arguments);
  const float peak = line.fold(-kInfinity, itself, function::maximum<float>);
  const float total = line.sum([&](float value) { return expf(value - peak); });
  if constexpr (Config::kLogarithm) {
    const float logarithm = logf(total);
    line.rewrite([&](float value) { return value - peak - logarithm; });
  } else {
    const float share = 1 / total;
    const bool is_masked = Config::kZeroesMasked && peak == -kInfinity;
    line.rewrite([&](float value) { return is_masked ? 0 : expf(value - peak) * share; });
  }
}

/// Config also has kCenters and kEpsilon.
template <class Config>
void normalize(const Arguments& arguments) {
  const Line<Config> line(arguments);
  float mean = 0;
  if constexpr (Config::kCenters) {
    mean = line.sum([](float value) { return value; }) / Config::kLength;
  }
  const float squares = line.sum([&](float value) { return (value - mean) * (value - mean); });
  const float scale = rsqrtf(squares * (1.0F / Config::kLength) + Config::kEpsilon);
  line.rewrite([&](float value) { return (value - mean) * scale; });
}
