#include "cpu/kernels/winograd.h"

#include "cpu/kernels/finisher.h"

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
    constexpr double kMagnitude = ToomCook::magnitude(pair);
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
      Vector sum = parts[output % 2][0];
      unroll<kPairs - 1>([&](auto index) {
        constexpr double kFactor = raised(ToomCook::magnitude(index + 1), decltype(output)::value);
        sum = add_multiple(sum, kFactor, parts[output % 2][index + 1]);
      });
      sum = output == 0 && kZeros == 1 ? sum + products[0] : sum;
      emit(output, output == kForm.outputs - 1 ? sum + products[kInfinity] : sum);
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

template <ToomCook kDown, ToomCook kAcross>
HWY_FLATTEN void transform_input(const TileSource& shared_source, const TileRun& shared_run) {
  constexpr int kRows = kDown.points();
  constexpr int kColumns = kAcross.points();
  const TileSource source = shared_source;  // copies that stores cannot alias
  const TileRun run = shared_run;
  for_each_tile<kDown, kAcross>(run, [&](std::int64_t top, std::int64_t left, float* points) {
    const float* cells[kRows][kColumns];
    for (std::int64_t y = top; y < top + kRows; ++y) {
      const bool row_exists = y >= source.first_row && y < source.end_row;
      unroll<kColumns>([&](auto j) {
        const std::int64_t x = left + j;
        const bool exists = row_exists && x >= source.first_column && x < source.end_column;
        cells[y - top][j] =
            exists ? source.corner + y * source.row_stride + x * source.column_stride : source.zeros;
      });
    }
    for_each_vector(run.channels, [&](std::int64_t channel, auto lanes) {
      Vector halfway[kRows][kColumns];
      unroll<kColumns>([&](auto j) {
        Vector column[kRows];
        unroll<kRows>([&](auto i) { column[i] = lanes.load(cells[i][j] + channel); });
        evaluate<kDown>(column, [&](int i, Vector value) { halfway[i][j] = value; });
      });
      float* point = points + channel;
      unroll<kRows>([&](auto i) {
        evaluate<kAcross>(halfway[i], [&](int /*j*/, Vector value) {
          lanes.store(value, point);
          point += run.point_stride;
        });
      });
    });
  });
}

template <ToomCook kDown, ToomCook kAcross>
HWY_FLATTEN void transform_output(const TileRun& shared_run, const TileTarget& shared_target) {
  constexpr int kRows = kDown.points();
  constexpr int kColumns = kAcross.points();
  const TileTarget target = shared_target;  // copies that stores cannot alias
  const TileRun run = shared_run;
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
              finisher.store(value, corner + y * target.row_step + x * target.column_step, target.result,
                             target.pitch);
            }
          });
        }
      });
    });
  });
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

constexpr WinogradKernels kWinogradKernels = {kForms, std::size(kForms)};

}  // namespace
}  // namespace strop::cpu::HWY_NAMESPACE

namespace strop::cpu {

template <Isa>
const WinogradKernels& WinogradKernels::table() {
  return HWY_NAMESPACE::kWinogradKernels;
}
template const WinogradKernels& WinogradKernels::table<HWY_NAMESPACE::kIsa>();

}  // namespace strop::cpu
