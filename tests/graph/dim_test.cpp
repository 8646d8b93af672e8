#include "graph/dim.h"

#include <limits>
#include <random>

#include "support/expect.h"

namespace strop {

void PrintTo(const Dim& dim, std::ostream* stream) {
  *stream << to_string(dim);
}

namespace test {
namespace {

constexpr std::int64_t kHighest = std::numeric_limits<std::int64_t>::max();

class DimTest : public testing::Test {
 protected:
  const Dim a = Dim::size_symbol("a");
  const Dim b = Dim::size_symbol("b");
  const Dim k = Dim::integer_symbol("k");
};

TEST_F(DimTest, PolynomialsAreCanonical) {
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(a + 1 - a, 1);
  EXPECT_NE(a, Dim::size_symbol("a"));
  EXPECT_EQ(to_string(2 * a * b - b - 3), "2*a*b - b - 3");
  EXPECT_EQ(to_string(Dims{a, a + 1, 3}), "a x (a + 1) x 3");
  EXPECT_EQ((a * b + a).symbols().size(), 2);
  EXPECT_FALSE((2 * a).symbol().has_value());
  EXPECT_THROW(a.value(), NeedsShapes);
}

TEST_F(DimTest, QuotientsSimplify) {
  EXPECT_EQ(floor_div(6 * a * b, 3 * a), 2 * b);
  EXPECT_EQ(floor_div(2 * a + 3, 2), a + 1);
  EXPECT_EQ(floor_div(a * b, 2 * a), floor_div(b, 2));
  EXPECT_EQ(floor_div((a + 1) * (b - 2) * 4, a + 1), 4 * b - 8);
  EXPECT_EQ(ceil_div(ceil_div(a, 2), 4), ceil_div(a, 8));
  EXPECT_EQ(ceil_div(a, 2), floor_div(a + 1, 2));
}

TEST_F(DimTest, BoundsDecideExtremesAndComparisons) {
  EXPECT_EQ(min(a, kHighest), a);
  EXPECT_EQ(min(a * a * b - 5, kHighest), a * a * b - 5);
  EXPECT_EQ(min(a, kLargestSize), a);
  EXPECT_EQ(max(a - kHighest, 0), 0);
  EXPECT_EQ(max(a, 0), a);
  EXPECT_EQ(max(a - min(a, 7), 0), a - min(a, 7));
  EXPECT_EQ(min(min(a, 7), 5), min(5, a));
  EXPECT_EQ(if_negative(a, 1, 2), 2);
  EXPECT_EQ(is_less(a, floor_div(a, 2)), false);
  EXPECT_EQ(is_equal(a, -1), false);
  EXPECT_EQ(is_equal(k, -1), std::nullopt);
  EXPECT_EQ(is_less(a, b), std::nullopt);
}

TEST_F(DimTest, SamePaddingStaysFlatThroughManyStrides) {
  Dim size = a;
  for (int layer = 0; layer < 20; ++layer) {
    const Dim padding = max((ceil_div(size, 2) - 1) * 2 + 3 - size, 0);
    size = floor_div(size + padding - 3, 2) + 1;
  }
  EXPECT_EQ(size, ceil_div(a, 1 << 20));
}

TEST_F(DimTest, Broadcasts) {
  EXPECT_EQ(broadcast(a, Dim(1)), a);
  EXPECT_EQ(broadcast(a, Dim(4)), 4);
  EXPECT_EQ(broadcast(broadcast(a, b), a), broadcast(b, a));
  EXPECT_EQ(broadcast(a, min(a, 512)), a);
  EXPECT_TRUE(fails("2 x 3 and 4 do not broadcast", [] { broadcast(Dims{2, 3}, Dims{4}); }));
}

TEST_F(DimTest, OverflowAndGrowthAreRefused) {
  EXPECT_TRUE(fails("overflows", [] { Dim(kHighest) + 1; }));
  EXPECT_TRUE(fails("overflows", [&] { (k * 4).substitute({{k.symbols()[0], kHighest / 2}}); }));
  EXPECT_TRUE(fails("divided by zero", [&] { floor_div(a, 0); }));
  EXPECT_TRUE(fails("the size 'a' is -1", [&] { a.substitute({{a.symbols()[0], -1}}); }));
  const auto grow = [&] {
    Dim size = k;
    for (int step = 0; step < 100; ++step) {
      size = if_negative(size, size * b, size + 1);
    }
  };
  EXPECT_THROW(grow(), NeedsShapes);
}

TEST_F(DimTest, TheSideNotChosenMayOverflow) {
  EXPECT_EQ(if_negative(k, k + 5, k).substitute({{k.symbols()[0], kHighest}}), kHighest);
}

TEST_F(DimTest, SymbolsBindFromAShape) {
  Bindings bindings;
  bind_symbols({a + b, a, b, 3}, {7, 2, 5, 3}, bindings);
  EXPECT_EQ((a * b).substitute(bindings), 10);
  EXPECT_TRUE(fails("axis 1 must be 2", [&] { bind_symbols({b, a}, {5, 4}, bindings); }));
  EXPECT_TRUE(fails("rank", [&] { bind_symbols({a}, {}, bindings); }));
}

/// An expression, and what plain arithmetic makes of it at each of several points.
struct Sampled {
  Dim dim;
  std::vector<double> values;
};

Sampled combine(std::size_t operation, const Sampled& x, const Sampled& y, const Sampled& z) {
  const auto each = [&](const Dim& dim, double (*function)(double, double, double)) {
    Sampled result = {dim};
    for (std::size_t i = 0; i < x.values.size(); ++i) {
      result.values.push_back(function(x.values[i], y.values[i], z.values[i]));
    }
    return result;
  };
  const bool divides = std::ranges::count(y.values, 0) == 0;
  switch (operation % 8) {
    case 0:
      return each(x.dim + y.dim, [](double p, double q, double) { return p + q; });
    case 1:
      return each(x.dim - y.dim, [](double p, double q, double) { return p - q; });
    case 2:
      return each(x.dim * y.dim, [](double p, double q, double) { return p * q; });
    case 3:
      return divides
                 ? each(floor_div(x.dim, y.dim), [](double p, double q, double) { return std::floor(p / q); })
                 : x;
    case 4:
      return divides
                 ? each(ceil_div(x.dim, y.dim), [](double p, double q, double) { return std::ceil(p / q); })
                 : x;
    case 5:
      return each(min(x.dim, y.dim), [](double p, double q, double) { return std::min(p, q); });
    case 6:
      return each(max(x.dim, y.dim), [](double p, double q, double) { return std::max(p, q); });
    default:
      return each(if_negative(x.dim, y.dim, z.dim),
                  [](double p, double q, double r) { return p < 0 ? q : r; });
  }
}

void expect_agreement(const Sampled& x, const Sampled& other, const std::vector<Bindings>& points) {
  const std::optional<bool> less = is_less(x.dim, other.dim);
  const std::optional<bool> equal = is_equal(x.dim, other.dim);
  for (std::size_t i = 0; i < points.size(); ++i) {
    const Bindings first = {*points[i].begin()};
    const Dim expected = static_cast<std::int64_t>(x.values[i]);
    ASSERT_EQ(x.dim.substitute(points[i]), expected) << to_string(x.dim);
    ASSERT_EQ(x.dim.substitute(first).substitute(points[i]), expected) << to_string(x.dim);
    ASSERT_NE(less, x.values[i] >= other.values[i]) << to_string(Dims{x.dim, other.dim});
    ASSERT_NE(equal, x.values[i] != other.values[i]) << to_string(Dims{x.dim, other.dim});
  }
}

TEST_F(DimTest, RandomExpressionsAgreeWithPlainArithmetic) {
  constexpr std::size_t kPoints = 6;
  std::mt19937 random(2);
  for (int round = 0; round < 1500 && !HasFailure(); ++round) {
    std::vector<Sampled> pool = {{a}, {b}, {k}};
    std::vector<Bindings> points(kPoints);
    for (Sampled& symbol : pool) {
      for (Bindings& point : points) {
        const std::int64_t value = static_cast<std::int64_t>(random() % 12) - (symbol.dim == k ? 6 : 0);
        point[symbol.dim.symbols()[0]] = value;
        symbol.values.push_back(static_cast<double>(value));
      }
    }
    for (int i = 0; i < 3; ++i) {
      const std::int64_t number = static_cast<std::int64_t>(random() % 10) - 3;
      pool.push_back({number, std::vector(kPoints, static_cast<double>(number))});
    }
    // Recent expressions are picked more often, so that they nest.
    const auto pick = [&] {
      return pool[pool.size() - 1 - random() % (random() % 2 == 0 ? 2 : pool.size())];
    };
    for (int step = 0; step < 7; ++step) {
      const Sampled x = pick();
      const Sampled y = pool[random() % pool.size()];
      const Sampled z = pick();
      const Sampled result = combine(random(), x, y, z);
      if (std::ranges::any_of(result.values, [](double value) { return std::abs(value) > 1e4; })) {
        break;
      }
      expect_agreement(result, z, points);
      pool.push_back(result);
    }
  }
}

}  // namespace
}  // namespace test
}  // namespace strop
