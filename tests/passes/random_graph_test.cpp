// Seeded random graphs give the same answers before and after the passes.

#include <algorithm>
#include <array>

#include "passes/axes.h"
#include "passes/query.h"
#include "support/network.h"

namespace strop::passes {
namespace {

/// Grows a graph by steps that each take a recent value. A step gives null where it does not fit the value.
class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : net_(seed) {}

  Network& network() { return net_; }

  std::vector<Value*> grow() {
    const auto size = [&](std::int64_t least, std::int64_t most) {
      const std::int64_t value = between(least, most);
      return one_in(5) ? net_.symbol(value) : Dim(value);
    };
    values_ = {net_.input({size(1, 2), 2 * between(1, 3), size(1, 7), size(4, 7)})};
    for (std::int64_t steps = between(4, 24); steps > 0; --steps) {
      Value* x = one_in(4) ? any_of(values_) : values_.back();
      Value* y = (this->*any_of(kSteps))(x);
      if (y != nullptr && !y->constant && y->rank() > 0 && y->rank() < 7 &&
          net_.value_of(product(y->shape)) <= kMostElements) {
        values_.push_back(y);
      }
    }
    return one_in(3) ? std::vector{values_.back(), any_of(values_)} : std::vector{values_.back()};
  }

 private:
  static constexpr std::int64_t kMostElements = 1500;

  std::int64_t between(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(net_.random_engine()() % (most - least + 1));
  }
  bool one_in(int count) { return between(1, count) == 1; }
  int axis_of(const Value* x) { return static_cast<int>(between(0, x->rank() - 1)); }

  template <class List>
  typename List::value_type any_of(const List& list) {
    return list[between(0, std::ssize(list) - 1)];
  }

  /// A constant that broadcasts over x.
  Value* operand_for(const Value* x) {
    Shape shape(x->shape.size(), 1);
    for (std::int64_t count = between(0, 2); count > 0; --count) {
      const int axis = one_in(2) ? x->rank() - 1 : axis_of(x);
      shape[axis] = x->shape[axis].is_constant() ? x->shape[axis].value() : 1;
    }
    return net_.weights({shape.begin() + (one_in(2) ? axis_of(x) : 0), shape.end()});
  }

  /// A value of the graph that differs from x's shape only where `may_differ` allows.
  Value* partner_for(Value* x, const std::function<bool(int axis, const Dim& size)>& may_differ) {
    std::vector<Value*> partners = values_;
    std::erase_if(partners, [&](const Value* y) {
      return y->rank() != x->rank() || std::ranges::any_of(axis_range(0, x->rank()), [&](int axis) {
               return y->shape[axis] != x->shape[axis] && !may_differ(axis, y->shape[axis]);
             });
    });
    return any_of(partners);
  }

  /// A window that fits an image whose open sizes are at least 1.
  Square window_for(const Value* image) {
    Square window{between(1, one_in(8) ? 5 : 3), between(1, 2), 0};
    const bool fits = std::all_of(image->shape.begin() + 1, image->shape.end() - 1, [&](const Dim& size) {
      return size.is_constant() && size.value() >= window.size;
    });
    window.pad = between(fits ? 0 : window.size / 2, window.size - 1);
    if (one_in(6)) {
      window.dilation = 2;
      window.pad = window.size - 1 + between(0, 1);
    }
    return window;
  }

  Value* slide(Value* x) {
    const bool planar = !one_in(3);
    if (x->rank() < 3 || x->rank() > 4 || !x->shape[planar ? 1 : x->rank() - 1].is_constant()) {
      return nullptr;
    }
    Value* image = planar ? net_.channels_last(x) : x;
    const Square window = window_for(image);
    const std::int64_t groups = image->shape.back().value() % 2 == 0 && one_in(3) ? 2 : 1;
    if (window.dilation == 1 && one_in(3)) {
      image = net_.pool(
          image, any_of(std::array{op::Pooling::maximum, op::Pooling::average, op::Pooling::padded_average}),
          window);
    } else {
      image = one_in(6) ? net_.conv_transpose(image, 2, {window.size, window.stride, (window.size - 1) / 2})
                        : net_.conv(image, 2 * between(1, 3), window, groups);
      image = one_in(2) ? net_.biased(image) : image;
    }
    return planar ? net_.channels_first(image) : image;
  }

  Value* multiply_matrix(Value* x) {
    if (x->rank() < 2 || !x->shape.back().is_constant()) {
      return nullptr;
    }
    if (one_in(4)) {
      return net_.matmul(net_.apply(Function::tanh, x), net_.transpose(x, matrix_transposition(x->rank())));
    }
    return one_in(2)
               ? net_.dense(x, between(1, 6))
               : net_.emit(op::MatMul{true}, {x, net_.weights({between(1, 6), x->shape.back().value()})});
  }

  Value* activate(Value* x) {
    switch (between(0, 5)) {
      case 0:
        return net_.clamp(x, -0.5, 1);
      case 1:
        return net_.multiply(x, net_.apply(Function::sigmoid, x));
      case 2:
        return net_.select(net_.apply(Function::less, x, 0.0), net_.multiply(x, operand_for(x)), x);
      case 3:
        return net_.apply(any_of(std::array{Function::tanh, Function::abs, Function::negate}), x);
      default:
        return net_.relu(x);
    }
  }

  Value* scale_or_shift(Value* x) {
    if (one_in(5)) {
      return net_.divide(x, net_.add(operand_for(x), 2.0));
    }
    const Function function = any_of(std::array{Function::add, Function::subtract, Function::multiply});
    return one_in(4) ? net_.apply(function, operand_for(x), x) : net_.apply(function, x, operand_for(x));
  }

  Value* combine(Value* x) {
    Value* y = partner_for(x, [](int /*axis*/, const Dim& size) { return size == 1; });
    y = one_in(4) ? net_.expand(y, x->shape) : y;
    const Function function =
        any_of(std::array{Function::add, Function::subtract, Function::multiply, Function::maximum});
    return net_.apply(function, x, function == Function::multiply ? net_.apply(Function::tanh, y) : y);
  }

  /// A new input, whose sizes are not all known to match those of x.
  Value* combine_with_input(Value* x) {
    Dims shape = x->shape;
    for (Dim& size : shape) {
      size = one_in(3) ? net_.symbol(one_in(2) ? 1 : net_.value_of(size)) : size;
    }
    return net_.add(x, net_.input(shape));
  }

  Value* attend(Value* x) {
    if (x->rank() < 2) {
      return nullptr;
    }
    Value* q = net_.apply(Function::tanh, x);
    Value* scores = net_.matmul(q, net_.transpose(net_.multiply(q, 0.5), matrix_transposition(x->rank())));
    scores = one_in(2) ? scale_or_shift(scores) : combine_with_input(scores);
    return net_.matmul(net_.softmax(scores, x->rank() - 1), x);
  }

  Value* repeat(Value* x) {
    const int axis = axis_of(x);
    Value* column = net_.unsqueeze(x, {axis});
    Dims shape = column->shape;
    shape[axis] = 2;
    return net_.expand(column, shape);
  }

  Value* transpose(Value* x) { return net_.move_axis(x, axis_of(x), axis_of(x)); }

  Value* reshape(Value* x) {
    Dims shape = x->shape;
    const int axis = axis_of(x);
    if (one_in(4)) {
      return net_.unsqueeze(x, {axis});
    }
    if (shape[axis].is_constant() && shape[axis].value() % 2 == 0 && one_in(2)) {
      shape[axis] = shape[axis].value() / 2;
      shape.insert(shape.begin() + axis + between(0, 1), 2);
    } else if (axis > 0) {
      const auto first = shape.begin() + (one_in(3) ? 1 : axis) - 1;
      *first = product({first, shape.begin() + axis + 1});
      shape.erase(first + 1, shape.begin() + axis + 1);
    }
    return net_.reshape(x, shape);
  }

  Value* concat(Value* x) {
    const int axis = axis_of(x);
    return net_.concat({x, partner_for(x, [&](int other, const Dim& /*size*/) { return other == axis; })},
                       axis);
  }

  Value* slice(Value* x) {
    const int axis = axis_of(x);
    if (!x->shape[axis].is_constant()) {
      return net_.gather(x, net_.indices({1}, {between(-1, 0)}), axis);
    }
    const std::int64_t size = x->shape[axis].value();
    const std::int64_t start = one_in(2) ? 0 : between(0, size - 1);
    const std::int64_t step = any_of(std::array{1, 1, 2, -1});
    if (one_in(4)) {
      return net_.gather(x, one_in(2) ? net_.indices({}, {start}) : net_.indices({3}, {start, size - 1, 0}),
                         axis);
    }
    return net_.slice(x, axis, start, between(1, step > 0 ? (size - 1 - start) / step + 1 : start + 1), step);
  }

  Value* pad(Value* x) {
    op::Pad amounts{Dims(x->shape.size(), 0), Dims(x->shape.size(), 0),
                    one_in(4) ? op::PadMode::edge : op::PadMode::constant};
    for (std::int64_t count = between(1, 2); count > 0; --count) {
      const int axis = axis_of(x);
      amounts.before[axis] = between(0, 1);
      amounts.after[axis] = between(0, 2);
    }
    return net_.emit(amounts, {x, net_.scalar(one_in(4) ? 0.5 : 0, DType::f32)});
  }

  Value* along_axis(Value* x) {
    const int axis = axis_of(x);
    op::Resize resize{.interpolation = one_in(2) ? op::Interpolation::linear : op::Interpolation::nearest};
    switch (between(0, 4)) {
      case 0:
        return net_.softmax(x, axis);
      case 1:
        return net_.emit(op::Normalize{{axis}, 0.1F}, {x});
      case 2:
        for (int i = 0; i < x->rank(); ++i) {
          resize.axes.push_back({x->shape[i] * (i == axis ? 2 : 1)});
        }
        return net_.emit(resize, {x});
      default:
        return net_.reduce(one_in(2) ? op::Reduction::mean : op::Reduction::maximum, x, {axis, axis_of(x)},
                           !one_in(3));
    }
  }

  static constexpr std::array kSteps = {&RandomGraph::slide,          &RandomGraph::slide,
                                        &RandomGraph::slide,          &RandomGraph::multiply_matrix,
                                        &RandomGraph::activate,       &RandomGraph::activate,
                                        &RandomGraph::scale_or_shift, &RandomGraph::scale_or_shift,
                                        &RandomGraph::combine,        &RandomGraph::combine,
                                        &RandomGraph::transpose,      &RandomGraph::reshape,
                                        &RandomGraph::reshape,        &RandomGraph::concat,
                                        &RandomGraph::slice,          &RandomGraph::pad,
                                        &RandomGraph::along_axis,     &RandomGraph::attend,
                                        &RandomGraph::repeat,         &RandomGraph::combine_with_input};

  Network net_;
  std::vector<Value*> values_;
};

/// Other graphs come with --gtest_random_seed=N, or with --gtest_shuffle and --gtest_repeat.
TEST(RandomGraphs, GiveTheSameAnswersAfterThePasses) {
  constexpr unsigned kGraphs = 1000;
  const bool reseeded = GTEST_FLAG_GET(shuffle) || GTEST_FLAG_GET(random_seed) != 0;
  const unsigned first = reseeded ? kGraphs * testing::UnitTest::GetInstance()->random_seed() : 0;
  for (unsigned seed = first; seed < first + kGraphs && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    RandomGraph random(seed);
    const std::vector<Value*> outputs = random.grow();
    ASSERT_NO_THROW(random.network().optimized(outputs, 2e-4)) << to_string(random.network().graph());
    EXPECT_THAT(random.network().log(), testing::Not(testing::HasSubstr("did not settle")))
        << to_string(random.network().graph());
    for (const Node* node : random.network().result().nodes()) {
      EXPECT_EQ(node->as<op::Apply>() != nullptr && node->output()->dtype == DType::f32, false);
    }
  }
}

}  // namespace
}  // namespace strop::passes
