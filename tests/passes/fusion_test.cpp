#include <algorithm>

#include "support/network.h"

namespace strop::passes {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

class Fusion : public testing::Test {
 protected:
  Value* tanh(Value* x) { return net_.apply(Function::tanh, x); }

  Network net_;
  Value* x_ = net_.input({net_.symbol(2), 4, 4, 16});
};

TEST_F(Fusion, OrdersAnEpilogueAsBiasResidualClamp) {
  Value* y = net_.clamp(net_.biased(net_.add(x_, net_.conv(x_, 16))), 0, 6);
  EXPECT_THAT(net_.optimized({y}), ElementsAre("Conv(add, add, clamp)"));
  const Node& conv = *net_.result().nodes()[0];
  EXPECT_TRUE(conv.epilogue_inputs()[0]->constant.has_value());
  EXPECT_EQ(conv.epilogue.instructions[1], (Instruction{Function::add, {conv.epilogue.input_count, 2, 0}}));
}

TEST_F(Fusion, GivesEachOfTwoProductsItsOwnBias) {
  Value* y = net_.add(net_.biased(net_.conv(x_, 16, {3, 1, 1})), net_.biased(net_.conv(x_, 16)));
  EXPECT_THAT(net_.optimized({net_.relu(y)}), ElementsAre("Conv(add)", "Conv(add, add, maximum)"));
}

TEST_F(Fusion, CrossesAConcatOfConvolutions) {
  Value* joined = net_.concat({net_.biased(net_.conv(x_, 3)), net_.conv(x_, 5, {3, 1, 1})}, 3);
  EXPECT_THAT(net_.optimized({net_.relu(net_.batch_norm(joined))}),
              ElementsAre("Conv(add, maximum)", "Conv(add, maximum)", "Concat"));
}

TEST_F(Fusion, TakesABranchingFormula) {
  Value* y = net_.conv(x_, 4);
  Value* elu =
      net_.select(net_.apply(Function::less, y, 0.0), net_.subtract(net_.apply(Function::exp, y), 1.0), y);
  EXPECT_THAT(net_.optimized({elu}), ElementsAre("Conv(less, exp, add, select)"));
}

TEST_F(Fusion, StopsAtAValueThatIsNeededElsewhere) {
  Value* y = net_.biased(net_.conv(x_, 4));
  EXPECT_THAT(net_.optimized({y, tanh(net_.relu(y))}), ElementsAre("Conv(add)", "(maximum, tanh)"));
}

TEST_F(Fusion, MakesNoCycle) {
  Value* y = tanh(net_.conv(x_, 4));
  EXPECT_THAT(net_.optimized({net_.add(y, net_.softmax(y, 3))}),
              ElementsAre("Conv(tanh)", "Softmax", "(add)"));
}

TEST_F(Fusion, KeepsCostlyWorkOutOfALargeBroadcast) {
  Value* y = net_.multiply(net_.conv(x_, 8), tanh(net_.input({8})));
  EXPECT_THAT(net_.optimized({y}), ElementsAre("(tanh)", "Conv(multiply)"));
}

TEST_F(Fusion, NeverGrowsTheShapeInAnEpilogue) {
  EXPECT_THAT(net_.optimized({net_.add(x_, net_.conv(x_, 1))}), ElementsAre("Conv", "(add)"));
}

TEST_F(Fusion, CastsAConditionFromOutside) {
  Value* y = net_.select(net_.input({16}, DType::boolean), x_, tanh(x_));
  EXPECT_THAT(net_.optimized({y}), ElementsAre("Cast", "(tanh, select)"));
}

TEST_F(Fusion, CapsInstructionsAndInputs) {
  Value* y = x_;
  for (int i = 0; i < 40; ++i) {
    y = tanh(y);
  }
  for (int i = 0; i < 20; ++i) {
    y = net_.add(y, net_.input({16}));
  }
  EXPECT_EQ(net_.optimized({y}).size(), 4);
  for (const Node* node : net_.result().nodes()) {
    EXPECT_LE(node->inputs.size(), 8);
    EXPECT_LE(node->as<op::Elementwise>()->program.instructions.size(), 32);
  }
}

TEST_F(Fusion, MergesSiblingsWithTheSameActivation) {
  const std::vector<Value*> heads = {tanh(net_.biased(net_.conv(x_, 3))), tanh(net_.conv(x_, 5)),
                                     net_.relu(net_.conv(x_, 2))};
  EXPECT_THAT(net_.optimized(heads),
              UnorderedElementsAre("Conv(add, tanh)", "Slice", "Slice", "Conv(maximum)"));
}

TEST_F(Fusion, KeepsSiblingsApartWhereOneGatesTheOther) {
  Value* gate = net_.apply(Function::silu, net_.dense(x_, 32));
  EXPECT_THAT(net_.optimized({net_.multiply(gate, net_.dense(x_, 32))}),
              ElementsAre("MatMul(silu)", "MatMul(multiply)"));
}

}  // namespace
}  // namespace strop::passes
