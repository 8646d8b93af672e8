// Each function is written once, for a Line, which is either one contiguous line or a vector of lines side by
// side. Whatever a Line folds comes back as a vector whose lanes each hold the result of their own line.

#include "cpu/kernels/lines.h"

#include "cpu/kernels/math.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

struct Sum {
  static constexpr float kIdentity = 0;
  static HWY_INLINE Vector of(Vector a, Vector b) { return a + b; }
};

struct Multiplication {
  static constexpr float kIdentity = 1;
  static HWY_INLINE Vector of(Vector a, Vector b) { return a * b; }
};

struct Least {
  static constexpr float kIdentity = kInfinity;
  static HWY_INLINE Vector of(Vector a, Vector b) { return hn::IfThenElse(hn::IsNaN(b), b, minimum(a, b)); }
};

struct Greatest {
  static constexpr float kIdentity = -kInfinity;
  static HWY_INLINE Vector of(Vector a, Vector b) { return hn::IfThenElse(hn::IsNaN(b), b, maximum(a, b)); }
};

/// Quicker, where a NaN spoils the result anyway or cannot occur.
struct GreatestNumber {
  static constexpr float kIdentity = -kInfinity;
  static HWY_INLINE Vector of(Vector a, Vector b) { return hn::Max(a, b); }
};

/// One vector of a Line's input, and the same place in its output.
template <class Lanes>
struct Cell {
  const float* input;
  float* output;
  std::int64_t position;
  Lanes lanes;

  HWY_INLINE Vector x() const { return lanes.load(input); }
  HWY_INLINE Vector y() const { return lanes.load(output); }
  HWY_INLINE void store(Vector v) const { lanes.store(v, output); }
};

/// Folds `term(i)` for i below `count`, in several chains so as not to wait for each step.
template <class Fold, int kChains, class Term>
HWY_INLINE Vector fold_terms(std::int64_t count, const Term& term) {
  Vector chains[kChains];
  unroll<kChains>([&](int chain) { chains[chain] = splat(Fold::kIdentity); });
  std::int64_t i = 0;
  if (kChains > 1 && count >= kChains) {
    for (; i + kChains <= count; i += kChains) {
      unroll<kChains>([&](int chain) { chains[chain] = Fold::of(chains[chain], term(i + chain)); });
    }
    unroll<kChains - 1>([&](int chain) { chains[0] = Fold::of(chains[0], chains[chain + 1]); });
  }
  for (; i < count; ++i) {
    chains[0] = Fold::of(chains[0], term(i));
  }
  return chains[0];
}

template <class Fold, int kDistance = kLanes / 2>
HWY_INLINE Vector fold_lanes(Vector v) {
  if constexpr (kDistance == 0) {
    return v;
  } else {
    const auto partners = hn::Xor(hn::Iota(kIntegers, 0), hn::Set(kIntegers, kDistance));
    const Vector swapped = hn::TableLookupLanes(v, hn::IndicesFromVec(kFloats, partners));
    return fold_lanes<Fold, kDistance / 2>(Fold::of(v, swapped));
  }
}

struct ContiguousLine {
  const float* x;
  void* y;
  std::int64_t length;

  template <class Lanes>
  HWY_INLINE Cell<Lanes> cell(std::int64_t offset, Lanes lanes) const {
    return {x + offset, static_cast<float*>(y) + offset, offset, lanes};
  }

  template <class Fold, int kChains = 4, class Term>
  HWY_INLINE Vector fold(const Term& term) const {
    const std::int64_t whole = length / kLanes;
    Vector total =
        fold_terms<Fold, kChains>(whole, [&](std::int64_t i) { return term(cell(i * kLanes, AllLanes())); });
    if (whole * kLanes < length) {
      const FirstLanes rest(length - whole * kLanes);
      total = Fold::of(total, rest.keep(term(cell(whole * kLanes, rest)), splat(Fold::kIdentity)));
    }
    return fold_lanes<Fold>(total);
  }

  template <class Body>
  HWY_INLINE void for_each(const Body& body) const {
    for_each_vector(length, [&](std::int64_t offset, auto lanes) { body(cell(offset, lanes)); });
  }

  static HWY_INLINE Vector positions(std::int64_t first) { return splat(first) + hn::Iota(kFloats, 0); }
  HWY_INLINE void give(int index, Vector result) const {
    static_cast<float*>(y)[index] = hn::GetLane(result);
  }
  HWY_INLINE void give_position(Vector result) const { *static_cast<std::int64_t*>(y) = hn::GetLane(result); }
};

template <class Lanes>
struct ParallelLines {
  const float* x;
  void* y;
  std::int64_t length;
  std::int64_t x_stride;
  std::int64_t y_stride;
  std::int64_t count;
  Lanes lanes;

  HWY_INLINE Cell<Lanes> cell(std::int64_t i) const {
    return {x + i * x_stride, static_cast<float*>(y) + i * y_stride, i, lanes};
  }

  template <class Fold, int kChains = 4, class Term>
  HWY_INLINE Vector fold(const Term& term) const {
    return fold_terms<Fold, kChains>(length, [&](std::int64_t i) { return term(cell(i)); });
  }

  template <class Body>
  HWY_INLINE void for_each(const Body& body) const {
    for (std::int64_t i = 0; i < length; ++i) {
      body(cell(i));
    }
  }

  static HWY_INLINE Vector positions(std::int64_t first) { return splat(first); }
  HWY_INLINE void give(int index, Vector result) const { cell(index).store(result); }

  HWY_INLINE void give_position(Vector result) const {
    std::int32_t whole[kLanes];
    hn::StoreU(hn::ConvertTo(kIntegers, result), kIntegers, whole);
    for (std::int64_t lane = 0; lane < lesser(count, kLanes); ++lane) {
      static_cast<std::int64_t*>(y)[lane] = whole[lane];
    }
  }
};

constexpr auto kInput = [](const auto& cell) { return cell.x(); };

template <class Line>
HWY_INLINE Vector squared_distances(const Line& line, Vector center) {
  return line.template fold<Sum>([&](const auto& cell) {
    const Vector distance = cell.x() - center;
    return distance * distance;
  });
}

/// Calls `body(line)` for each vector of the lines, which lie side by side.
template <class Result, class Body>
HWY_INLINE void for_each_bundle(const Lines lines, const Body& body) {
  for_each_vector(lines.count, [&]<class Lanes>(std::int64_t first, Lanes lanes) {
    body(ParallelLines<Lanes>{lines.x + first, static_cast<Result*>(lines.y) + first, lines.length,
                              lines.x_stride, lines.y_stride, lines.count - first, lanes});
  });
}

/// Calls `body(band, position)` for a few positions of side-by-side lines at a time, so that memory is read
/// in order.
template <class Body>
HWY_INLINE void for_each_band(const Lines& lines, const Body& body) {
  const std::int64_t band_length = lines.count > 512 ? 8 : 4096 / lines.count;
  Lines band = lines;
  for (std::int64_t done = 0; done < lines.length; done += band_length) {
    band.x = lines.x + done * lines.x_stride;
    band.length = lesser(band_length, lines.length - done);
    body(band, done);
  }
}

/// A Function takes a Line and the parameter.
template <class Function, class Result = float>
HWY_FLATTEN void apply_along(const Lines& given) {
  const Lines lines = given;
  for (std::int64_t i = 0; i < lines.count; ++i) {
    Result* y = static_cast<Result*>(lines.y) + i * lines.y_stride;
    Function()(ContiguousLine{lines.x + i * lines.x_stride, y, lines.length}, splat(lines.parameter));
  }
}

template <class Function, class Result>
HWY_FLATTEN void apply_across(const Lines& lines) {
  const Vector parameter = splat(lines.parameter);
  for_each_bundle<Result>(lines, [&](const auto& line) { Function()(line, parameter); });
}

template <class Result = float, class Function>
LineKernel line_kernel(Function /*function*/) {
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
LineKernel reduction_kernel() {
  const auto reduce = [](const ContiguousLine& line, Vector factor) {
    line.give(0, line.fold<Fold>(kInput) * factor);
  };
  return {apply_along<decltype(reduce)>, reduce_across<Fold>};
}

template <class Fold>
LineKernel position_kernel() {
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
  const Vector mean = line.template fold<Sum>(kInput) * splat(1.0F / line.length);
  line.give(0, mean);
  line.give(1, squared_distances(line, mean));
};

constexpr auto kSoftmax = [](const auto& line, Vector where_masked) {
  // Starting from a finite number keeps the terms of a masked line zero.
  const Vector largest = hn::Max(line.template fold<GreatestNumber>(kInput), splat(-kLargestFloat));
  const Vector sum = line.template fold<Sum, 1>([&](const auto& cell) {
    const Vector term = quick_exp(cell.x() - largest);
    cell.store(term);
    return term;
  });
  const Vector factor = hn::IfThenElse(sum == zero(), where_masked, splat(1) / sum);
  line.for_each([&](const auto& cell) { cell.store(cell.y() * factor); });
};

constexpr auto kLogSoftmax = [](const auto& line, Vector /*parameter*/) {
  const Vector largest = line.template fold<GreatestNumber>(kInput);
  const Vector log_sum =
      log(line.template fold<Sum, 1>([&](const auto& cell) { return quick_exp(cell.x() - largest); }));
  line.for_each([&](const auto& cell) { cell.store(cell.x() - largest - log_sum); });
};

template <bool kCenter>
LineKernel normalization_kernel() {
  return line_kernel([](const auto& line, Vector epsilon) {
    const Vector share = splat(1.0F / line.length);
    const Vector center = kCenter ? line.template fold<Sum>(kInput) * share : zero();
    const Vector factor = splat(1) / hn::Sqrt(hn::MulAdd(squared_distances(line, center), share, epsilon));
    line.for_each([&](const auto& cell) { cell.store((cell.x() - center) * factor); });
  });
}

/// Adds to each lane all those before it.
template <int kDistance = 1>
HWY_INLINE Vector sum_through_lanes(Vector v) {
  if constexpr (kDistance == kLanes) {
    return v;
  } else {
    const auto sources = hn::And(hn::Iota(kIntegers, -kDistance), hn::Set(kIntegers, kLanes - 1));
    const Vector shifted = hn::TableLookupLanes(v, hn::IndicesFromVec(kFloats, sources));
    return sum_through_lanes<2 * kDistance>(v + hn::IfThenZeroElse(hn::FirstN(kFloats, kDistance), shifted));
  }
}

constexpr auto kRunningSumAlong = [](const ContiguousLine& line, Vector /*parameter*/) {
  const auto last_lane = hn::IndicesFromVec(kFloats, hn::Set(kIntegers, kLanes - 1));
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

LineKernel line_kernel_for(LineFunction function) {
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
      return line_kernel(kSoftmax);
    case LineFunction::log_softmax:
      return line_kernel(kLogSoftmax);
    case LineFunction::running_sum:
      return {apply_along<decltype(kRunningSumAlong)>, running_sum_across};
    case LineFunction::standardize:
      return normalization_kernel<true>();
    default:
      return normalization_kernel<false>();
  }
}

constexpr LineKernels kLineKernels = {line_kernel_for};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const LineKernels& LineKernels::table() {
  return HWY_NAMESPACE::kLineKernels;
}
template const LineKernels& LineKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
