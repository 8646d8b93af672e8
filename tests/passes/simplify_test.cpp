#include "support/network.h"

namespace strop::passes {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(Widening, ComputesInFloat32BetweenUnchangedPorts) {
  Network net;
  Value* x = net.input({2, 4}, DType::f16);
  Value* product = net.matmul(x, net.cast(net.weights({4, 6}), DType::f16));
  Value* y = net.apply(Function::tanh, net.reshape(net.add(product, 1.0), {3, 4}));
  EXPECT_THAT(net.optimized({y}, 4e-3), ElementsAre("Cast", "MatMul(add, tanh)", "Cast"));
}

TEST(Widening, KeepsTheRoundingOfAnExplicitCast) {
  Network net;
  Value* rounded = net.reshape(net.cast(net.input({64}), DType::bf16), {8, 8});
  EXPECT_THAT(net.optimized({net.cast(rounded, DType::f32)}, 0), ElementsAre("Cast", "Cast"));
}

TEST(Widening, LeavesATableNarrow) {
  Network net;
  Value* rows = net.gather(net.cast(net.weights({5, 4}), DType::f16), net.input({3}, DType::i64), 0);
  EXPECT_THAT(net.optimized({net.add(rows, rows)}), ElementsAre("Gather", "Cast", "(add)", "Cast"));
}

TEST(Redundancy, MergesEqualNodesWithEqualConstants) {
  Network net;
  Value* x = net.input({2, 3});
  net.apply(Function::exp, x);
  EXPECT_THAT(net.optimized({net.softmax(net.add(x, 2.0), 1), net.softmax(net.add(2.0, x), 1)}),
              ElementsAre("(add)", "Softmax"));
}

TEST(Redundancy, MergesLongEqualChains) {
  constexpr int kLength = 200;
  Network net;
  Value* left = net.input({2, 3});
  Value* right = left;
  for (int link = 0; link < kLength; ++link) {
    left = net.softmax(left, link % 2);
    right = net.softmax(right, link % 2);
  }
  EXPECT_THAT(net.optimized({left, right}), testing::Contains("Softmax").Times(kLength));
}

TEST(Redundancy, NeverMergesRandomNumbers) {
  Network net;
  Value* difference = net.subtract(net.random({4}, true), net.random({4}, true));
  EXPECT_THAT(net.optimized({difference}), testing::Contains("Random").Times(2));
  EXPECT_EQ(net.result().states().size(), 1);
}

TEST(Algebra, DropsWhatChangesNothing) {
  Network net;
  Value* x = net.input({net.symbol(2), 3});
  Value* y = net.subtract(net.multiply(net.filled(1, DType::f32, {1, 3}), x), 0.0);
  EXPECT_THAT(net.optimized({net.apply(Function::power, net.divide(y, 1.0), 1.0)}), IsEmpty());
}

TEST(Algebra, KeepsTheBroadcastOfANeutralOperand) {
  Network net;
  Value* zeros = net.filled(0, DType::f32, net.input({net.symbol(2), 3})->shape);
  EXPECT_THAT(net.optimized({net.add(net.input({3}), zeros)}), ElementsAre("Expand"));
}

TEST(Algebra, ReplacesPowersAndDivisions) {
  Network net;
  Value* square = net.add(net.apply(Function::power, net.input({5}), 2.0), 1.0);
  Value* y = net.divide(net.divide(1.0, net.apply(Function::power, square, 0.5)), 3.0);
  EXPECT_THAT(net.optimized({y}), ElementsAre("(multiply_add, rsqrt, multiply)"));
}

TEST(Algebra, KeepsADivisionThatIsRounded) {
  Network net;
  // In float32, 41 * (1 / 41) is just under 1.
  Value* x = net.cast(net.multiply(net.input({16}, DType::i32), 41.0), DType::f32);
  EXPECT_THAT(net.optimized({net.apply(Function::floor, net.divide(x, 41.0))}, 0),
              testing::Contains("(divide, floor)"));
  EXPECT_THAT(net.log(), HasSubstr("the quotient is rounded"));
}

TEST(Algebra, KeepsASumThatRounds) {
  Network net;
  Value* y = net.subtract(net.add(net.input({16}), 12582912.0), 12582912.0);
  EXPECT_THAT(net.optimized({y}, 0), ElementsAre("(add, add)"));
}

TEST(Algebra, MergesOnlyCastsThatLoseNothing) {
  Network net;
  Value* mask = net.cast(net.cast(net.input({8}, DType::boolean), DType::i64), DType::f32);
  Value* whole = net.cast(net.cast(net.multiply(net.input({8}), 9.0), DType::i32), DType::f32);
  Value* wrapped = net.cast(net.cast(net.input({8}, DType::i8), DType::u16), DType::f32);
  EXPECT_THAT(net.optimized({mask, whole, wrapped}), testing::Contains("Cast").Times(5));
}

TEST(Movement, DropsAnExpandThatBroadcastingMakesNeedless) {
  Network net;
  Value* x = net.input({net.symbol(3), 4, 5});
  Value* gate = net.expand(net.input({4, 1}), x->shape);
  Value* matrices = net.expand(net.input({1, 5, 2}), {x->shape[0], 5, 2});
  EXPECT_THAT(net.optimized({net.matmul(net.multiply(x, gate), matrices)}),
              ElementsAre("(multiply)", "MatMul"));
}

TEST(Slicing, TurnsEvenGathersIntoOneSlice) {
  Network net;
  Value* last = net.gather(net.input({net.symbol(4), 9}), net.indices({1}, {-1}), 0);
  EXPECT_THAT(net.optimized({net.gather(last, net.indices({3}, {7, 4, 1}), 1)}), ElementsAre("Slice"));
}

TEST(Slicing, KeepsUnevenGathers) {
  Network net;
  Value* x = net.input({6});
  Value* uneven = net.gather(x, net.indices({3}, {0, 1, 3}), 0);
  Value* wrapping = net.gather(x, net.indices({3}, {-1, 0, 1}), 0);
  EXPECT_THAT(net.optimized({uneven, wrapping}), ElementsAre("Gather", "Gather"));
}

TEST(Slicing, ReadsThePartsOfNestedConcats) {
  Network net;
  Value* inner = net.concat({net.input({2, 3}), net.input({2, 4})}, 1);
  Value* whole = net.concat({inner, net.input({2, 5})}, 1);
  EXPECT_THAT(net.optimized({whole, net.slice(whole, 1, 3, 4)}), ElementsAre("Concat"));
  EXPECT_EQ(net.result().outputs()[1].value, net.result().inputs()[1].value);
}

TEST(Slicing, RejoinsASplit) {
  Network net;
  Value* x = net.input({2, 7});
  EXPECT_THAT(net.optimized({net.concat({net.slice(x, 1, 0, 3), net.slice(x, 1, 3, 4)}, 1)}), IsEmpty());
}

TEST(Slicing, TurnsScattersOfBoxesIntoAConcat) {
  Network net;
  Value* cache = net.input({2, 2, 3});
  for (const std::int64_t row : {0, 1}) {
    cache = net.emit(op::ScatterND{}, {cache, net.indices({2, 2}, {row, 0, row, 1}), net.input({2, 3})});
  }
  EXPECT_THAT(net.optimized({cache}), ElementsAre("Concat"));
}

TEST(Slicing, KeepsAScatterOutOfOrder) {
  Network net;
  Value* y =
      net.emit(op::ScatterND{}, {net.input({4, 3}), net.indices({4, 1}, {0, 2, 1, 3}), net.input({4, 3})});
  EXPECT_THAT(net.optimized({y}), ElementsAre("ScatterND"));
}

TEST(Slicing, PadsChannelsByConcat) {
  Network net;
  EXPECT_THAT(net.optimized({net.pad(net.input({1, 4, 4, 3}), {0, 0, 0, 2})}), ElementsAre("Concat"));
}

TEST(Subgraphs, AreOptimisedToo) {
  Network net;
  Value* x = net.input({2, 4});
  Value* weights = net.weights({4, 4});
  const auto step = [&](Builder& body, Value* /*trip*/, const std::vector<Value*>& carried) {
    return Builder::Trip{nullptr,
                         {body.apply(Function::tanh, body.add(body.matmul(carried[0], weights), x))}};
  };
  Value* trips = net.add(net.input({}, DType::i64), 3.0);
  net.optimized(net.loop(trips, nullptr, {x}, step));
  const auto* loop = net.result().outputs()[0].value->producer->as<op::Loop>();
  ASSERT_NE(loop, nullptr);
  EXPECT_THAT(layers_of(*loop->body), ElementsAre("MatMul(add, tanh)"));
}

TEST(Sources, FollowTheWorkThatTheyName) {
  Network net;
  Value* x = net.input({1, 3, 5, 5});
  for (const std::string layer : {"1", "2"}) {
    net.set_sources({"conv" + layer});
    x = net.planar_conv(x, 4, {3, 1, 1});
    net.set_sources({"norm" + layer});
    x = net.add(net.multiply(x, net.weights({4, 1, 1})), net.weights({4, 1, 1}));
    net.set_sources({"relu" + layer});
    x = net.relu(x);
  }
  net.optimized({x});
  std::vector<std::string> names;
  for (const Node* node : net.result().nodes()) {
    EXPECT_THAT(node->sources, testing::Not(IsEmpty()));
    if (node->as<op::Conv>() != nullptr) {
      names.push_back(node->name());
    }
  }
  EXPECT_THAT(names, ElementsAre("conv1 + norm1 + relu1", "conv2 + norm2 + relu2"));
  EXPECT_THAT(net.log(), HasSubstr("after fuse: 4 layers"));
}

TEST(LongGraphs, NeedNoDeepRecursion) {
  constexpr int kLinks = 4000;
  Network net;
  Value* x = net.input({2, 3});
  Value* chain = x;
  Value* joined = x;
  for (int i = 0; i < kLinks; ++i) {
    chain = net.transpose(net.multiply(net.add(chain, 0.001), -1.0), {1, 0});
    joined = net.concat({joined, x}, 0);
  }
  EXPECT_LE(net.optimized({chain, joined}).size(), 2);
}

}  // namespace
}  // namespace strop::passes
