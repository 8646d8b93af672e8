#include <random>

#include "graph/fixture.h"

namespace strop::test {
namespace {

class BuilderTest : public GraphFixture {};

TEST_F(BuilderTest, FoldsWithinItsBudget) {
  Value* small = builder.filled(1, DType::f32, {1024, 1024});
  Value* large = builder.filled(2, DType::i64, {1024, 1024});
  Value* weights = builder.constant(Tensor::zeros(DType::i8, {2048, 1024}));
  EXPECT_TRUE(small->constant.has_value());
  EXPECT_FALSE(large->constant.has_value());
  EXPECT_TRUE(builder.cast(weights, DType::f32)->constant.has_value());

  Value* total = builder.reduce(op::Reduction::sum, large, {0, -1}, false);
  EXPECT_EQ(builder.dims_of(total), Dims{2 << 20});
  EXPECT_EQ(builder.integers_of(total, "the total"), Shape{2 << 20});
}

TEST_F(BuilderTest, DropsAndMergesMoves) {
  Value* x = input({n, 2, 3});
  EXPECT_EQ(builder.reshape(builder.reshape(x, {6 * n}), x->shape), x);
  EXPECT_EQ(builder.move_axis(builder.move_axis(x, 1, -1), -1, 1), x);
  EXPECT_EQ(builder.slice(x, 0, 0, n), x);
  EXPECT_EQ(builder.expand(x, {1, 3}), x);
  EXPECT_EQ(builder.concat({input({0}), x, input({n, 0, 3})}, 1), x);
  EXPECT_EQ(builder.cast(x, DType::f32), x);
  EXPECT_EQ(builder.clamp(x, -HUGE_VAL, HUGE_VAL), x);
  EXPECT_NE(builder.slice(x, 1, 1, 2, -1), x);

  Value* twice = builder.transpose(builder.transpose(x, {1, 0, 2}), {0, 2, 1});
  EXPECT_EQ(describe(twice->producer->op), "Transpose{[1, 2, 0]}");
  EXPECT_EQ(twice->producer->inputs, Values{x});
}

TEST_F(BuilderTest, CountsAxesAsNumPyDoes) {
  Value* x = input({n, 3});
  Value* vector = input({3});
  EXPECT_EQ(builder.unsqueeze(x, {-1, 0})->shape, (Dims{1, n, 3, 1}));
  EXPECT_EQ(builder.squeeze(input({1, n, 1}), {-1})->shape, (Dims{1, n}));
  EXPECT_EQ(builder.matmul(x, vector)->shape, Dims{n});
  EXPECT_EQ(builder.matmul(vector, input({m, 3, 5}))->shape, (Dims{m, 5}));
  EXPECT_EQ(builder.matmul(vector, vector)->shape, Dims{});
  EXPECT_TRUE(fails("cannot squeeze axis 1", [&] { builder.squeeze(x, {1}); }));
  EXPECT_TRUE(fails("an input is missing", [&] { builder.add(x, static_cast<Value*>(nullptr)); }));
}

TEST_F(BuilderTest, ShapeArithmeticCollapses) {
  Value* shape = builder.from_dims({n, m, 768});
  Value* batch = builder.unsqueeze(builder.gather(shape, builder.from_dim(0), 0), {0});
  Value* heads = builder.divide(builder.slice(shape, 0, 2, 1), 64);
  Value* count = builder.reduce(op::Reduction::product, builder.cast(shape, DType::i32), {0}, true);
  Value* wanted = builder.concat({batch, builder.from_dims({-1}), heads, builder.cast(count, DType::i64)}, 0);
  Value* open = builder.apply(Function::equal, wanted, -1);
  EXPECT_TRUE(heads->constant.has_value());
  EXPECT_TRUE(open->constant.has_value());
  EXPECT_EQ(builder.dims_of(builder.select(open, builder.from_dim(1), wanted)),
            (Dims{n, 1, 12, 768 * n * m}));
}

TEST_F(BuilderTest, SizesSurviveADetourThroughFloats) {
  input({n, m});
  Value* sizes = builder.from_dims({n, m}, DType::f32);
  const auto back = [&](Value* x) { return builder.dims_of(builder.cast(x, DType::i64)); };
  EXPECT_EQ(back(builder.multiply(sizes, builder.constant(floats({2}, {2, 0.5})))),
            (Dims{2 * n, floor_div(m, 2)}));
  EXPECT_EQ(back(builder.apply(Function::ceil, builder.divide(sizes, 7))),
            (Dims{ceil_div(n, 7), ceil_div(m, 7)}));
  EXPECT_THROW(back(builder.multiply(builder.divide(sizes, 3), 3)), NeedsShapes);
  EXPECT_THROW(back(builder.multiply(sizes, 0.6)), NeedsShapes);
  EXPECT_THROW(back(builder.apply(Function::sqrt, sizes)), NeedsShapes);
}

TEST_F(BuilderTest, SymbolicArithmeticAgreesWithTheReference) {
  const std::vector functions = {Function::add,     Function::subtract,  Function::multiply,
                                 Function::divide,  Function::modulo,    Function::remainder,
                                 Function::minimum, Function::maximum,   Function::equal,
                                 Function::less,    Function::less_equal};
  std::mt19937 random(3);
  for (int round = 0; round < 400; ++round) {
    const DType dtype = round % 2 == 0 ? DType::i64 : DType::f32;
    const Bindings point = {{n.symbols()[0], random() % 9}, {m.symbols()[0], random() % 9}};
    const auto compute = [&](const Dims& start, std::mt19937 choices) {
      Value* x = builder.from_dims(start, dtype);
      for (int step = 0; step < 3; ++step) {
        const Function function = functions[choices() % functions.size()];
        Value* y = builder.from_dims({start[1] + 1, -2, 3, 4}, dtype);
        x = builder.cast(builder.apply(function, x, y), dtype);
      }
      return builder.cast(x, DType::i64);
    };
    const Dims start = {n, m, n - 4, 3 - m};
    const Value* symbolic = compute(start, random);
    const Tensor expected = compute(substitute(start, point), random)->constant.value();
    random.discard(3);
    if (symbolic->constant) {
      ASSERT_TRUE(same(*symbolic->constant, expected)) << "round " << round;
    } else if (const auto* tracked = symbolic->producer->as<op::FromDims>()) {
      ASSERT_TRUE(same(integers({4}, to_shape(substitute(tracked->elements, point))), expected))
          << "round " << round;
    } else {
      ASSERT_EQ(dtype, DType::f32) << "round " << round;
    }
  }
}

TEST_F(BuilderTest, AsksForTheInputsThatDecideAnAttribute) {
  Value* sizes = input({2}, DType::i64);
  Value* scales = input({2});
  Value* image = input({n, 3});
  using Names = std::vector<std::string>;
  EXPECT_EQ(inputs_asked_by([&] { builder.dims_of(builder.add(sizes, builder.from_dim(n))); }), Names{"x0"});
  EXPECT_EQ(inputs_asked_by([&] { builder.constant_of(builder.add(scales, 1), "the scales"); }), Names{"x1"});
  EXPECT_THROW(builder.constant_of(builder.from_dim(n), "the axis"), NeedsShapes);
  EXPECT_TRUE(fails("the axis must be known before", [&] { builder.constant_of(image, "the axis"); }));
}

TEST_F(BuilderTest, SizesFromDataBecomeSymbols) {
  Value* x = input({n});
  Value* largest = builder.cast(builder.reduce(op::Reduction::maximum, x, {0}, true), DType::i64);
  const Dims shape = builder.dims_of(builder.concat({builder.from_dims({n}), largest}, 0));
  EXPECT_EQ(shape[0], n);
  EXPECT_EQ(builder.dims_of(largest), Dims{shape[1]});
  finish({builder.expand(builder.unsqueeze(x, {1}), shape)});
  EXPECT_TRUE(same(run({floats({2}, {1, 3})})[0], floats({2, 3}, {1, 1, 1, 3, 3, 3})));
}

TEST_F(BuilderTest, ACountThatFoldsIsKnownFromThenOn) {
  const Dim count = Dim::size_symbol("count");
  builder.emit(op::NonZero{count}, {builder.constant(floats({3}, {1, 0, 1}))});
  EXPECT_EQ(builder.filled(0, DType::f32, {count})->shape, Dims{2});
}

TEST_F(BuilderTest, RandomNumbersDifferByNodeAndByRun) {
  finish({builder.random({4}, false), builder.random({4}, false)});
  ASSERT_EQ(graph.states().size(), 1);
  const std::vector<Tensor> first = run({graph.states()[0].initial});
  EXPECT_TRUE(same(first[2], integers({2}, {0, 1})));
  EXPECT_FALSE(same(first[0], first[1]));
  EXPECT_FALSE(same(first[0], run({first[2]})[0]));
  EXPECT_TRUE(same(first[0], run({graph.states()[0].initial})[0]));
}

}  // namespace
}  // namespace strop::test
