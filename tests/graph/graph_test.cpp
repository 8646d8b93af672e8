#include "graph/fixture.h"
#include "graph/infer.h"

namespace strop::test {
namespace {

class GraphTest : public GraphFixture {};

TEST_F(GraphTest, NodesKeepTheirOrderOfCreation) {
  Value* x = input({2});
  Value* first = builder.apply(Function::exp, x);
  builder.apply(Function::log, x);
  Value* second = builder.apply(Function::sin, x);
  finish({builder.add(second, first)});
  EXPECT_EQ(operators(graph), "exp sin add");

  graph.replace(first, builder.apply(Function::cos, x));
  EXPECT_EQ(operators(graph), "sin cos add");
  verify(graph);
}

TEST_F(GraphTest, ReplacingReleasesWhatIsLeftUnused) {
  Value* x = input({2});
  Value* weight = builder.constant(counting({2}));
  Value* y = builder.apply(Function::exp, builder.multiply(x, weight));
  finish({y, builder.add(y, y)});
  graph.replace(y, x);
  EXPECT_EQ(x->users.size(), 2);
  EXPECT_EQ(x->exports, 1);
  EXPECT_FALSE(weight->constant.has_value());
  EXPECT_TRUE(fails("after its release", [&] { builder.add(x, weight); }));
  EXPECT_TRUE(fails("a replacement must be 2, not 3", [&] { graph.replace(x, input({3})); }));
  verify(graph);
}

TEST_F(GraphTest, AReplacementMayUseWhatItReplaces) {
  Value* y = builder.apply(Function::exp, input({2}));
  finish({builder.apply(Function::sin, y)});
  graph.replace(y, builder.apply(Function::abs, y));
  EXPECT_EQ(operators(graph), "exp abs sin");
}

TEST_F(GraphTest, ANodeIsNeededForTheSymbolThatItBinds) {
  const Dim count = Dim::size_symbol("count");
  builder.emit(op::NonZero{count}, {input({4})});
  finish({builder.emit(op::Iota{count}, {})});
  EXPECT_EQ(operators(graph), "NonZero Iota");
  EXPECT_TRUE(same(run({floats({4}, {0, 5, 0, 5})})[0], integers({2}, {0, 1})));
}

TEST_F(GraphTest, LongChainsNeedNoRecursion) {
  Value* x = input({n});
  Value* y = x;
  for (int i = 0; i < 100'000; ++i) {
    y = builder.apply(Function::negate, y);
  }
  finish({y});
  EXPECT_EQ(specialized(1).nodes().size(), 100'000);
  graph.replace(y, x);
  EXPECT_TRUE(x->users.empty());
}

TEST_F(GraphTest, VerifyNamesTheNodeAtFault) {
  builder.set_sources({"first", "second"});
  Value* y = builder.apply(Function::exp, input({2}));
  Value* z = builder.apply(Function::sin, y);
  finish({z});

  y->shape = {3};
  EXPECT_TRUE(fails("node 'first + second' (exp): an output must be 2, not 3", [&] { verify(graph); }));
  y->shape = {2};
  y->users.clear();
  EXPECT_TRUE(fails("does not list its uses", [&] { verify(graph); }));
  z->producer->id = y->producer->id;
  EXPECT_TRUE(fails("also has the id", [&] { verify(graph); }));
  y->producer->inputs = {z};
  EXPECT_TRUE(fails("a value that nothing gives", [&] { verify(graph); }));
  graph.add_output("again", z);
  EXPECT_TRUE(fails("depends on itself", [&] { verify(graph); }));
}

TEST_F(GraphTest, VerifyFindsASymbolThatNothingBinds) {
  EXPECT_TRUE(fails("nothing binds a size in Iota{n}", [&] { finish({builder.emit(op::Iota{n}, {})}); }));
}

TEST_F(GraphTest, PrintsOneLineANode) {
  Value* x = input({n, 2});
  const Program bias = {2, {{Function::add, {0, 1}}}};
  const Values inputs = {x, builder.constant(counting({2, 3})), builder.scalar(0.5, DType::f32)};
  finish({graph.add_node(op::MatMul{}, inputs, {"dense"}, bias)->output()});
  EXPECT_EQ(to_string(graph),
            "%0: float32[n x 2] = input 'x0'\n"
            "%1: float32[n x 3] = MatMul{false}(%0, float32[2 x 3], 0.5) then add  # dense\n"
            "output 'y0' = %1\n");
  EXPECT_TRUE(same(run({floats({1, 2}, {1, 2})})[0], floats({1, 3}, {6.5, 9.5, 12.5})));
}

TEST_F(GraphTest, OnlyEqualOperatorsGiveEqualText) {
  EXPECT_EQ(to_string(Op(op::Conv{{{3, 2, 1, 1, 0}}, 4})), "Conv{[{3, 2, 1, 1, 0}], 4}");
  EXPECT_NE(to_string(Op(op::Iota{n})), to_string(Op(op::Iota{Dim::size_symbol("n")})));
  EXPECT_NE(to_string(Op(op::Attention{1})), to_string(Op(op::Attention{std::nextafter(1.0F, 2.0F)})));
  EXPECT_EQ(to_string(substitute(op::Resize{{{2 * n}}}, {{n.symbols()[0], 4}})),
            to_string(Op(op::Resize{{{8}}})));
}

TEST_F(GraphTest, InferenceKeepsSizesSymbolic) {
  const auto shape = [](const Op& op, const std::vector<Dims>& shapes) {
    std::vector<Type> types(shapes.size());
    std::ranges::transform(shapes, types.begin(), [](const Dims& dims) { return Type{DType::f32, dims}; });
    return infer(op, types)[0].shape;
  };
  EXPECT_EQ(shape(op::Conv{{{3, 2, 1, 1, 1}}}, {{n, m, 4}, {3, 4, 8}}), (Dims{n, ceil_div(m, 2), 8}));
  EXPECT_EQ(shape(op::ConvTranspose{{{4, 2, 1, 1, 1}}}, {{n, m, 4}, {4, 4, 8}}), (Dims{n, 2 * m, 8}));
  EXPECT_EQ(shape(op::Concat{1}, {{n, m}, {4, 1}}), (Dims{4, m + 1}));
  EXPECT_EQ(shape(op::MatMul{true}, {{n, 1, 2, m}, {5, 3, m}}), (Dims{n, 5, 2, 3}));
  EXPECT_EQ(shape(op::Attention{}, {{2, n, 8}, {m, 8}, {m, 4}, {3, 1, 1, m}}), (Dims{3, 2, n, 4}));
}

TEST(Infer, RefusesWhatAKernelCouldNotTrust) {
  struct Case {
    std::string words;
    Op op;
    std::vector<Type> inputs;
  };
  const Type matrix = {DType::f32, {2, 3}};
  const Type image = {DType::f32, {1, 2, 4}};
  const Type scalar = {DType::f32, {}};
  const std::vector<Case> cases = {
      {"add(float32[2 x 3]): it takes 2 inputs, not 1", op::Apply{Function::add}, {matrix}},
      {"input 1 must be float32", op::Apply{Function::add}, {matrix, {DType::i32, {}}}},
      {"must hold floats", op::Apply{Function::sqrt}, {{DType::i32, {}}}},
      {"does not take floats", op::Apply{Function::bit_not}, {matrix}},
      {"reads slot 1", op::Elementwise{{1, {{Function::abs, {1}}}}}, {matrix}},
      {"cannot reshape", op::Reshape{{5}}, {matrix}},
      {"negative size", op::Reshape{{-2, -3}}, {matrix}},
      {"the most is 16", op::Reshape{Dims(17, 1)}, {scalar}},
      {"too large", op::Expand{{1LL << 40, 1LL << 40}}, {scalar}},
      {"repeats axis 0", op::Transpose{{0, 0}}, {matrix}},
      {"at most 2, not 3", op::Slice{{0, 1}, {2, 2}, {1, 2}}, {matrix}},
      {"at least 0, not -1", op::Slice{{0, 0}, {2, 2}, {1, -1}}, {matrix}},
      {"it needs an input", op::Concat{0}, {}},
      {"there is no axis 2", op::Concat{2}, {matrix}},
      {"the size to pad", op::Pad{{0, -3}, {0, 1}, op::PadMode::edge}, {matrix, scalar}},
      {"a size of the indices", op::GatherElements{0}, {matrix, {DType::i64, {1, 4}}}},
      {"more axes than there are", op::GatherND{}, {matrix, {DType::i64, {3}}}},
      {"the updates must be 3", op::ScatterND{}, {matrix, {DType::i64, {1}}, matrix}},
      {"sorted and distinct", op::Reduce{op::Reduction::sum, {1, 0}}, {matrix}},
      {"the number to take", op::TopK{0, 3}, {matrix}},
      {"inner sizes differ: 3 and 2", op::MatMul{}, {matrix, matrix}},
      {"channels of the input", op::Conv{{{1}}}, {image, {DType::f32, {1, 3, 4}}}},
      {"divide into 2 groups", op::Conv{{{1}}, 2}, {image, {DType::f32, {1, 2, 3}}}},
      {"too small for a window", op::Pool{op::Pooling::maximum, {{5}}}, {image}},
      {"stride or dilation of 0", op::Pool{op::Pooling::maximum, {{1, 0}}}, {image}},
      {"nothing to sample", op::Resize{{{2}}}, {{DType::f32, {0}}}},
      {"two branches", op::If{}, {{DType::boolean, {}}}},
  };
  for (const Case& each : cases) {
    EXPECT_TRUE(fails(each.words, [&] { infer(each.op, each.inputs); })) << each.words;
  }
  const Program bias = {2, {{Function::add, {0, 1}}}};
  EXPECT_TRUE(fails("cannot have an epilogue", [&] { infer_fused(op::Softmax{}, bias, {matrix, scalar}); }));
  EXPECT_TRUE(fails("cannot broadcast", [&] { infer_fused(op::Normalize{}, bias, {scalar, matrix}); }));
}

TEST_F(GraphTest, SpecializeFoldsWhatBecameConstant) {
  Value* table = builder.constant(counting({8}));
  Value* sum = builder.add(input({n}), builder.slice(table, 0, 0, n));
  finish({builder.multiply(sum, builder.scalar(2, DType::f32))});

  const Graph fixed = specialized(3);
  EXPECT_EQ(operators(fixed), "add multiply");
  EXPECT_EQ(fixed.nodes()[0]->id, sum->producer->id);
  EXPECT_TRUE(fixed.nodes()[0]->inputs[1]->specialized);
  EXPECT_FALSE(fixed.nodes()[1]->inputs[1]->specialized);
  EXPECT_TRUE(same(reference::evaluate_graph(fixed, {floats({3}, {1, 1, 1})})[0], floats({3}, {2, 4, 6})));
  EXPECT_EQ(specialized(8).nodes()[0]->inputs[1]->constant.value().data(), table->constant.value().data());
}

TEST_F(GraphTest, SpecializeChecksAgain) {
  builder.set_sources({"sum"});
  finish({builder.add(input({n}), input({m}))});
  EXPECT_EQ(specialized(3, 1).outputs()[0].value->shape, Dims{3});
  EXPECT_TRUE(fails("node 'sum': add(float32[3], float32[2])", [&] { specialized(3, 2); }));
}

}  // namespace
}  // namespace strop::test
