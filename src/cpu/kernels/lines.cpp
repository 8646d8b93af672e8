#include "cpu/kernels/lines.h"

#include "cpu/kernels/line_folds.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

constexpr auto kInput = [](const auto& cell) { return cell.x(); };

HWY_INLINE Vector mean_of(const auto& line) {
  return line.template fold<Sum>(kInput) * splat(1.0F / line.length);
}

HWY_INLINE Vector squared_distances(const auto& line, Vector center) {
  return line.template fold<Sum>([&](const auto& cell) {
    const Vector distance = cell.x() - center;
    return distance * distance;
  });
}

/// A Function takes a Line and the parameter.
template <class Function, class Result = float>
HWY_FLATTEN void apply_along(const Lines& given) {
  const Lines lines = given;
  for (std::int64_t i = 0; i < lines.count; ++i) {
    Function()(contiguous_line<Result>(lines, i), splat(lines.parameter));
  }
}

template <class Function, class Result>
HWY_FLATTEN void apply_across(const Lines& lines) {
  const Vector parameter = splat(lines.parameter);
  for_each_bundle<Result>(lines, [&](const auto& line) { Function()(line, parameter); });
}

template <class Result = float, class Function>
LineKernelPair line_kernel(Function /*function*/) {
  return {apply_along<Function, Result>, apply_across<Function, Result>};
}

template <class Fold>
HWY_FLATTEN void reduce_across(const Lines& lines) {
  for_each_band(lines, [&](const Lines& band, std::int64_t done) {
    const Vector factor = splat(done + band.length == lines.length ? lines.parameter : 1);
    for_each_bundle<float>(band, [&](const auto& line) {
      const Vector total = line.template fold<Fold>(kInput);
      line.give(0, (done == 0 ? total : Fold::of(line.cell(0).y(), total)) * factor);
    });
  });
}

template <class Fold>
LineKernelPair reduction_kernel() {
  const auto reduce = [](const ContiguousLine& line, Vector factor) {
    line.give(0, line.fold<Fold>(kInput) * factor);
  };
  return {apply_along<decltype(reduce)>, reduce_across<Fold>};
}

template <class Fold>
LineKernelPair position_kernel() {
  return line_kernel<std::int64_t>([](const auto& line, Vector direction) {
    const Vector extreme = line.template fold<Fold>(kInput);
    const Vector backwards = hn::Neg(direction);
    const Vector earliest = line.template fold<GreatestNumber>([&](const auto& cell) {
      const auto matches = hn::Or(cell.x() == extreme, hn::IsNaN(cell.x()));
      return hn::IfThenElse(matches, line.positions(cell.position) * backwards, splat(-kInfinity));
    });
    line.give_position(hn::Abs(earliest));
  });
}

constexpr auto kMoments = [](const auto& line, Vector /*parameter*/) {
  const Vector mean = mean_of(line);
  line.give(0, mean);
  line.give(1, squared_distances(line, mean));
};

// A rescaling goes through a line three times: to find a center, to find a factor, and to write the results.

struct Softmax {
  /// Starting from a finite number keeps the terms of a masked line zero.
  static HWY_INLINE Vector center(const auto& line) {
    return hn::Max(line.template fold<GreatestNumber>(kInput), splat(-kLargestFloat));
  }

  static HWY_INLINE Vector factor(const auto& line, Vector largest, Vector where_masked) {
    const Vector sum = line.template fold<Sum, 1>([&](const auto& cell) {
      const Vector term = quick_exp(cell.x() - largest);
      cell.store(term);
      return term;
    });
    return hn::IfThenElse(sum == zero(), where_masked, splat(1) / sum);
  }

  static HWY_INLINE Vector result(const auto& cell, Vector /*largest*/, Vector factor) {
    return cell.y() * factor;
  }
};

struct LogSoftmax {
  static HWY_INLINE Vector center(const auto& line) { return line.template fold<GreatestNumber>(kInput); }

  static HWY_INLINE Vector factor(const auto& line, Vector largest, Vector /*parameter*/) {
    // Keeping the largest terms, which are ones, out of the sum keeps a logarithm near zero accurate.
    const Vector ones = line.template fold<Sum>(
        [&](const auto& cell) { return hn::IfThenElseZero(cell.x() - largest == zero(), splat(1)); });
    const Vector others = line.template fold<Sum, 1>([&](const auto& cell) {
      return hn::IfThenZeroElse(cell.x() - largest == zero(), quick_exp(cell.x() - largest));
    });
    return log1p(ones - splat(1) + others);
  }

  static HWY_INLINE Vector result(const auto& cell, Vector largest, Vector log_sum) {
    return cell.x() - largest - log_sum;
  }
};

template <bool kCenter>
struct Normalization {
  static HWY_INLINE Vector center(const auto& line) { return kCenter ? mean_of(line) : zero(); }

  static HWY_INLINE Vector factor(const auto& line, Vector mean, Vector epsilon) {
    return splat(1) / hn::Sqrt(hn::MulAdd(squared_distances(line, mean), splat(1.0F / line.length), epsilon));
  }

  static HWY_INLINE Vector result(const auto& cell, Vector mean, Vector factor) {
    return (cell.x() - mean) * factor;
  }
};

/// Each pass waits long for the one before, so short lines take their turns at a pass together.
template <class Rescaling>
HWY_FLATTEN void rescale_along(const Lines& given) {
  constexpr std::int64_t kMostLines = 16;
  const Lines lines = given;
  const std::int64_t together = lesser(2048 / lines.length + 1, kMostLines);
  Vector centers[kMostLines];
  Vector factors[kMostLines];
  for (std::int64_t first = 0; first < lines.count; first += together) {
    const auto for_each_line = [&](const auto& body) {
      // Every other line first: a partial vector's store holds up a load of the line that it reaches into.
      for (std::int64_t parity = 0; parity < 2; ++parity) {
        for (std::int64_t i = parity; i < lesser(together, lines.count - first); i += 2) {
          body(i, contiguous_line<float>(lines, first + i));
        }
      }
    };
    for_each_line([&](std::int64_t i, const auto& line) { centers[i] = Rescaling::center(line); });
    for_each_line([&](std::int64_t i, const auto& line) {
      factors[i] = Rescaling::factor(line, centers[i], splat(lines.parameter));
    });
    for_each_line([&](std::int64_t i, const auto& line) {
      line.for_each([center = centers[i], factor = factors[i]](const auto& cell) {
        cell.store(Rescaling::result(cell, center, factor));
      });
    });
  }
}

template <class Rescaling>
LineKernelPair rescaling_kernel() {
  const auto rescale = [](const auto& line, Vector parameter) {
    const Vector center = Rescaling::center(line);
    const Vector factor = Rescaling::factor(line, center, parameter);
    line.for_each([&](const auto& cell) { cell.store(Rescaling::result(cell, center, factor)); });
  };
  return {rescale_along<Rescaling>, apply_across<decltype(rescale), float>};
}

/// Adds to each lane all those before it.
template <int kDistance = 1>
HWY_INLINE Vector sum_through_lanes(Vector v) {
  if constexpr (kDistance == kLanes) {
    return v;
  } else {
    const auto sources = hn::And(hn::Iota(kInts, -kDistance), hn::Set(kInts, kLanes - 1));
    const Vector shifted = hn::TableLookupLanes(v, hn::IndicesFromVec(kFloats, sources));
    return sum_through_lanes<2 * kDistance>(v + hn::IfThenZeroElse(hn::FirstN(kFloats, kDistance), shifted));
  }
}

constexpr auto kRunningSumAlong = [](const ContiguousLine& line, Vector /*parameter*/) {
  const auto last_lane = hn::IndicesFromVec(kFloats, hn::Set(kInts, kLanes - 1));
  Vector total = zero();
  line.for_each([&](const auto& cell) {
    const Vector sums = sum_through_lanes(cell.x());
    cell.store(total + sums);
    total += hn::TableLookupLanes(sums, last_lane);
  });
};

HWY_FLATTEN void running_sum_across(const Lines& lines) {
  for_each_band(lines, [&](Lines band, std::int64_t done) {
    band.y = static_cast<float*>(lines.y) + done * lines.y_stride;
    for_each_bundle<float>(band, [&](const auto& line) {
      Vector total = done == 0 ? zero() : line.cell(-1).y();
      line.for_each([&](const auto& cell) { cell.store(total += cell.x()); });
    });
  });
}

LineKernelPair line_kernel_for(LineFunction function) {
  switch (function) {
    case LineFunction::sum:
      return reduction_kernel<Sum>();
    case LineFunction::product:
      return reduction_kernel<Multiplication>();
    case LineFunction::minimum:
      return reduction_kernel<Least>();
    case LineFunction::maximum:
      return reduction_kernel<Greatest>();
    case LineFunction::position_of_minimum:
      return position_kernel<Least>();
    case LineFunction::position_of_maximum:
      return position_kernel<Greatest>();
    case LineFunction::moments:
      return line_kernel(kMoments);
    case LineFunction::softmax:
      return rescaling_kernel<Softmax>();
    case LineFunction::log_softmax:
      return rescaling_kernel<LogSoftmax>();
    case LineFunction::running_sum:
      return {apply_along<decltype(kRunningSumAlong)>, running_sum_across};
    case LineFunction::standardize:
      return rescaling_kernel<Normalization<true>>();
    default:
      return rescaling_kernel<Normalization<false>>();
  }
}

std::int64_t count_at_most(const float* x, std::int64_t length, float sign, float bar) {
  std::int64_t count = 0;
  for (; count + kLanes <= length; count += kLanes) {
    const auto exceeds = hn::Not(AllLanes::load(x + count) * splat(sign) <= splat(bar));
    if (!hn::AllFalse(kFloats, exceeds)) {
      return count + hn::FindFirstTrue(kFloats, exceeds);
    }
  }
  while (count < length && x[count] * sign <= bar) {
    ++count;
  }
  return count;
}

constexpr LineKernels kLineKernels = {line_kernel_for, count_at_most};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const LineKernels& LineKernels::table() {
  return HWY_NAMESPACE::kLineKernels;
}
template const LineKernels& LineKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
