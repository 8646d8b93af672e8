#include "cpu/kernels/winograd.h"

#include "cpu/kernels/tile.h"

namespace strop::cpu::HWY_NAMESPACE {
namespace {

/// sum + factor * v. The factor is known once this is inlined, and units then cost no multiplication.
HWY_INLINE Vector add_multiple(Vector sum, double factor, Vector v) {
  if (factor == 1 || factor == -1) {
    return factor == 1 ? sum + v : sum - v;
  }
  return hn::MulAdd(splat(static_cast<float>(factor)), v, sum);
}

/// The product of x^2 - magnitude^2 over all pairs but one, with cell `kFirst + k` in the place of x^k.
template <ToomCook kForm, int kLeftOut, int kFirst>
HWY_INLINE Vector even_polynomial(const Vector* cells) {
  constexpr int kDegree = kForm.pairs() - (kLeftOut >= 0 ? 1 : 0);
  Vector sum = cells[kFirst + 2 * kDegree];
  unroll<kDegree>([&](auto power) {
    constexpr double kCoefficient = kForm.coefficient(power, kLeftOut);
    sum = add_multiple(sum, kCoefficient, cells[kFirst + 2 * power]);
  });
  return sum;
}

/// Calls `emit(point, value)` for each point of a line of cells.
template <ToomCook kForm, class Emit>
HWY_INLINE void evaluate(const Vector* cells, const Emit& emit) {
  constexpr int kZeros = kForm.zeros();
  if constexpr (kZeros == 1) {
    emit(0, even_polynomial<kForm, -1, 0>(cells));
  }
  unroll<kForm.pairs()>([&](auto pair) {
    const Vector high = even_polynomial<kForm, pair, kZeros + 1>(cells);
    const Vector low = even_polynomial<kForm, pair, kZeros>(cells);
    constexpr double kMagnitude = kForm.magnitude(pair);
    emit(kZeros + 2 * pair, add_multiple(high, kMagnitude, low));
    emit(kZeros + 2 * pair + 1, add_multiple(high, -kMagnitude, low));
  });
  constexpr int kInfinity = kForm.points() - 1;
  emit(kInfinity, even_polynomial<kForm, -1, kZeros>(cells));
}

constexpr double raised(double base, int exponent) {
  return exponent == 0 ? 1 : base * raised(base, exponent - 1);
}

/// Calls `emit(output, value)` for each output of a line of products.
template <ToomCook kForm, class Emit>
HWY_INLINE void interpolate(const Vector* products, const Emit& emit) {
  constexpr int kPairs = kForm.pairs();
  constexpr int kZeros = kForm.zeros();
  constexpr int kInfinity = kForm.points() - 1;
  if constexpr (kPairs == 0) {
    emit(0, products[0]);
  } else {
    Vector parts[2][kPairs];  // the even and the odd part of each pair
    unroll<kPairs>([&](auto pair) {
      parts[0][pair] = products[kZeros + 2 * pair] + products[kZeros + 2 * pair + 1];
      parts[1][pair] = products[kZeros + 2 * pair] - products[kZeros + 2 * pair + 1];
    });
    unroll<kForm.outputs>([&](auto output) {
      constexpr double kFirstFactor = raised(kForm.magnitude(0), decltype(output)::value);
      Vector sum = parts[output % 2][0];
      if constexpr (output == kForm.outputs - 1) {
        sum = add_multiple(products[kInfinity], kFirstFactor, sum);
      } else if constexpr (output == 0 && kZeros == 1) {
        sum = sum + products[0];
      } else if constexpr (kFirstFactor != 1) {
        sum = sum * splat(static_cast<float>(kFirstFactor));
      }
      unroll<kPairs - 1>([&](auto index) {
        constexpr double kFactor = raised(kForm.magnitude(index + 1), decltype(output)::value);
        sum = add_multiple(sum, kFactor, parts[output % 2][index + 1]);
      });
      emit(output, sum);
    });
  }
}

/// Calls `visit(top, left, points)` for each tile, with its corner counted in cells.
template <ToomCook kDown, ToomCook kAcross, class Visit>
HWY_INLINE void for_each_tile(const TileRun& run, const Visit& visit) {
  std::int64_t row = run.first / run.across;
  std::int64_t column = run.first % run.across;
  for (std::int64_t tile = 0; tile < run.count; ++tile) {
    visit(row * kDown.outputs, column * kAcross.outputs, run.points + tile * run.tile_stride);
    if (++column == run.across) {
      column = 0;
      ++row;
    }
  }
}

/// Transforms the tile whose cells, in reading order, are at these addresses.
template <ToomCook kDown, ToomCook kAcross>
HWY_NOINLINE HWY_FLATTEN void transform_tile(const float* const* cells, std::int64_t channels, float* points,
                                             std::int64_t point_stride) {
  constexpr int kRows = kDown.points();
  constexpr int kColumns = kAcross.points();
  for_each_vector(channels, [&](std::int64_t channel, auto lanes) {
    Vector halfway[kRows][kColumns];
    unroll<kColumns>([&](auto j) {
      Vector column[kRows];
      unroll<kRows>([&](auto i) { column[i] = lanes.load(cells[i * kColumns + j] + channel); });
      evaluate<kDown>(column, [&](int i, Vector value) { halfway[i][j] = value; });
    });
    float* point = points + channel;
    unroll<kRows>([&](auto i) {
      evaluate<kAcross>(halfway[i], [&](int /*j*/, Vector value) {
        lanes.store(value, point);
        point += point_stride;
      });
    });
  });
}

template <ToomCook kDown, ToomCook kAcross>
HWY_FLATTEN void transform_input(const TileSource& source, const TileRun& run) {
  constexpr int kRows = kDown.points();
  constexpr int kColumns = kAcross.points();
  std::int64_t offsets[kRows * kColumns];
  for (int cell = 0; cell < kRows * kColumns; ++cell) {
    offsets[cell] = cell / kColumns * source.row_stride + cell % kColumns * source.column_stride;
  }
  for_each_tile<kDown, kAcross>(run, [&](std::int64_t top, std::int64_t left, float* points) {
    const auto is_inside = [&](const TileSource::Phase& phase) {
      return top >= phase.first_row && top + kRows <= phase.end_row && left >= phase.first_column &&
             left + kColumns <= phase.end_column;
    };
    for (std::int64_t index = 0, joined = 1; index < source.phase_count; index += joined) {
      const TileSource::Phase phase = source.phases[index];
      const float* corner =
          source.image + phase.corner + top * source.row_stride + left * source.column_stride;
      const float* cells[kRows * kColumns];
      for (int cell = 0; cell < kRows * kColumns; ++cell) {
        cells[cell] = corner + offsets[cell];
      }
      joined = 1;
      if (!is_inside(phase)) {
        for (int i = 0; i < kRows; ++i) {
          const bool row_exists = top + i >= phase.first_row && top + i < phase.end_row;
          unroll<kColumns>([&](auto j) {
            if (!row_exists || left + j < phase.first_column || left + j >= phase.end_column) {
              cells[i * kColumns + j] = source.zeros;
            }
          });
        }
      } else if (source.adjoining > 1 && index % source.adjoining == 0 &&
                 is_inside(source.phases[index + source.adjoining - 1])) {
        joined = source.adjoining;
      }
      transform_tile<kDown, kAcross>(cells, joined * run.channels, points + index * run.channels,
                                     run.point_stride);
    }
  });
}

template <ToomCook kDown, ToomCook kAcross>
HWY_FLATTEN void transform_output(const TileRun& shared_run, const TileTarget& shared_target) {
  constexpr int kRows = kDown.points();
  constexpr int kColumns = kAcross.points();
  const TileTarget target = shared_target;  // copies that stores cannot alias
  const TileRun run = shared_run;
  const std::int64_t next_tile =
      (run.across > 1 ? kAcross.outputs * target.column_step : kDown.outputs * target.row_step) *
      target.pitch;
  for_each_tile<kDown, kAcross>(run, [&](std::int64_t top, std::int64_t left, const float* points) {
    const std::int64_t corner = top * target.row_step + left * target.column_step;
    const std::int64_t rows = target.rows - top;
    const std::int64_t columns = target.columns - left;
    for_each_vector(run.channels, [&](std::int64_t channel, auto lanes) {
      Vector halfway[kAcross.outputs][kRows];
      const float* point = points + channel;
      unroll<kRows>([&](auto i) {
        Vector row[kColumns];
        unroll<kColumns>([&](auto j) {
          row[j] = lanes.load(point);
          point += run.point_stride;
        });
        interpolate<kAcross>(row, [&](int x, Vector value) { halfway[x][i] = value; });
      });
      const Finisher finisher(target.finish, channel, lanes);
      unroll<kAcross.outputs>([&](auto x) {
        if (x < columns) {
          interpolate<kDown>(halfway[x], [&](int y, Vector value) {
            if (y < rows) {
              const std::int64_t row = corner + y * target.row_step + x * target.column_step;
              finisher.store(value, row, target.result, target.pitch);
              __builtin_prefetch(target.result + row * target.pitch + channel + next_tile, 1);
            }
          });
        }
      });
    });
  });
}

constexpr int kCompactTiles = kRegisters / 8;
constexpr int kCompactPoints = CompactProduct::kForm.points();

/// Three taps as a polynomial at one point of F(4, 3). Its factor is left for later.
template <int kPoint>
HWY_INLINE Vector taps_at(Vector first, Vector second, Vector third) {
  if constexpr (kPoint == 0 || kPoint == kCompactPoints - 1) {
    return kPoint == 0 ? first : third;
  } else {
    constexpr double kMagnitude =
        CompactProduct::kForm.magnitude((kPoint - 1) / 2) / CompactProduct::kTapScale;
    return add_multiple(add_multiple(first, kMagnitude * kMagnitude, third),
                        kPoint % 2 == 1 ? kMagnitude : -kMagnitude, second);
  }
}

constexpr float factor_of(int point) {
  const int tap = point == kCompactPoints - 1 ? 2 : 0;
  return static_cast<float>(CompactProduct::kForm.weight_factor(point, tap) /
                            raised(CompactProduct::kTapScale, tap));
}

/// One row of points at a time, since its sums fill the registers.
template <int kRow>
HWY_NOINLINE HWY_FLATTEN void multiply_compact_row(const CompactProduct& product) {
  constexpr std::int64_t kChunk = CompactProduct::kChunk;
  constexpr int kSums = kCompactPoints * kCompactTiles;
  Vector sums[kSums];
  unroll<kSums>([&](auto index) { sums[index] = zero(); });
  const float* weights = product.weights;
  const float* chunk = product.inputs + kRow * kSums * kChunk;
  constexpr std::int64_t kStep = 9 * sizeof(Vector) / (2 * kCompactPoints);
  Prefetcher prefetcher = {
      reinterpret_cast<const char*>(product.upcoming) + kRow * 2 * product.channels * kStep, kStep};
  for (std::int64_t left = product.channels; left > 0;
       left -= kChunk, chunk += kCompactPoints * kSums * kChunk) {
    const float* const end = chunk + HWY_MIN(left, kChunk);
    for (const float* inputs = chunk; inputs != end; ++inputs, weights += 9 * kLanes) {
      const auto tap = [&](int index) { return AllLanes::load(weights + index * kLanes); };
      Vector row[3];
      unroll<3>([&](auto x) { row[x] = taps_at<kRow>(tap(x), tap(3 + x), tap(6 + x)); });
      prefetcher.advance<2>();
      unroll<kCompactPoints>([&](auto point) {
        const Vector weight = taps_at<point>(row[0], row[1], row[2]);
        unroll<kCompactTiles>([&](auto tile) {
          Vector& sum = sums[point * kCompactTiles + tile];
          sum = hn::MulAdd(splat(inputs[(point * kCompactTiles + tile) * kChunk]), weight, sum);
        });
      });
    }
  }
  float* const products = product.products + kRow * kSums * kLanes;
  const bool accumulate = product.accumulate;
  unroll<kSums>([&](auto index) {
    constexpr float kFactor = factor_of(kRow) * factor_of(index / kCompactTiles);
    float* const to = products + index * kLanes;
    AllLanes::store(hn::MulAdd(sums[index], splat(kFactor), accumulate ? AllLanes::load(to) : zero()), to);
  });
}

void multiply_compact(const CompactProduct& product) {
  unroll<kCompactPoints>([&](auto row) { multiply_compact_row<row>(product); });
}

template <ToomCook kDown, ToomCook kAcross = kDown>
constexpr WinogradForm form() {
  return {kDown, kAcross, transform_input<kDown, kAcross>, transform_output<kDown, kAcross>};
}

constexpr ToomCook kPlain = {1, 1};

/// Nesting more than seven points each way would cost too much accuracy.
constexpr WinogradForm kForms[] = {
    form<ToomCook{2, 3}>(),         form<ToomCook{3, 3}>(),         form<ToomCook{4, 3}>(),
    form<ToomCook{5, 3}>(),         form<ToomCook{4, 2}>(),         form<ToomCook{4, 4}>(),
    form<ToomCook{3, 5}>(),         form<ToomCook{2, 2}, kPlain>(), form<ToomCook{4, 3}, kPlain>(),
    form<ToomCook{4, 4}, kPlain>(), form<ToomCook{4, 5}, kPlain>(), form<kPlain, ToomCook{4, 4}>(),
};

constexpr WinogradKernels kWinogradKernels = {kForms, std::size(kForms), kCompactTiles, multiply_compact};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const WinogradKernels& WinogradKernels::table() {
  return HWY_NAMESPACE::kWinogradKernels;
}
template const WinogradKernels& WinogradKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
