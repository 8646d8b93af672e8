#include "support/network.h"

namespace strop::passes {
namespace {

using testing::ElementsAre;

/// Channels-first operators between two convolutions, whose own ports are channels last.
class Layout : public testing::Test {
 protected:
  Layers layers_after(Value* y) { return net_.optimized({net_.conv(net_.channels_last(y), 2, {3, 1, 1})}); }

  Network net_;
  Dim batch_ = net_.symbol(2);
  Dim height_ = net_.symbol(3);
  Value* x_ = net_.channels_first(net_.biased(net_.conv(net_.input({batch_, height_, 4, 3}), 8)));
};

TEST_F(Layout, CrossesAResidualBlock) {
  Value* y = net_.relu(x_);
  y = net_.relu(net_.add(y, net_.planar_conv(y, 8, {3, 1, 1})));
  EXPECT_THAT(layers_after(y), ElementsAre("Conv(add, maximum)", "Conv(add, add, maximum)", "Conv"));
}

TEST_F(Layout, CrossesOperatorsWithAxes) {
  Value* y = net_.softmax(net_.concat({net_.slice(x_, 1, 2, 3), x_}, 1), 1);
  y = net_.emit(op::Pad{{0, 0, 0, 1}, {0, 0, 0, 2}, op::PadMode::reflect}, {y, net_.scalar(0, DType::f32)});
  y = net_.gather(y, net_.indices({3}, {4, 0, 1}), 1);
  y = net_.emit(op::Resize{{{batch_}, {3}, {height_ * 2}, {14}}}, {y});
  EXPECT_THAT(layers_after(y),
              ElementsAre("Conv(add)", "Slice", "Concat", "Softmax", "Pad", "Gather", "Resize", "Conv"));
}

TEST_F(Layout, CrossesQuantisation) {
  Value* scale = net_.add(net_.multiply(net_.weights({8, 1, 1}), 0.01), 0.05);
  Value* zero = net_.scalar(3, DType::i8);
  Value* y = net_.emit(op::Dequantize{}, {net_.emit(op::Quantize{}, {x_, scale, zero}), scale, zero});
  EXPECT_THAT(layers_after(y), ElementsAre("Conv(add, divide, round, clamp)", "Conv"));
}

TEST_F(Layout, CrossesSqueezeAndExcite) {
  Value* gate = net_.dense(net_.reshape(net_.mean(x_, {2, 3}), {batch_, 8}), 8);
  gate = net_.apply(Function::sigmoid, net_.reshape(gate, {batch_, 8, 1, 1}));
  EXPECT_THAT(layers_after(net_.multiply(x_, gate)),
              ElementsAre("Conv(add)", "Reduce", "MatMul(sigmoid)", "(multiply)", "Conv"));
}

TEST_F(Layout, ShufflesChannelsWithOneTranspose) {
  Value* y = net_.transpose(net_.reshape(x_, {batch_, 2, 4, height_, 4}), {0, 2, 1, 3, 4});
  EXPECT_THAT(layers_after(net_.reshape(y, x_->shape)), ElementsAre("Conv(add)", "Transpose", "Conv"));
}

TEST_F(Layout, ShufflesPixelsWithOneTranspose) {
  Value* y = net_.transpose(net_.reshape(x_, {batch_, 2, 2, 2, height_, 4}), {0, 1, 4, 2, 5, 3});
  EXPECT_THAT(layers_after(net_.reshape(y, {batch_, 2, height_ * 2, 8})),
              ElementsAre("Conv(add)", "Transpose", "Conv"));
}

TEST_F(Layout, CrossesGroupNormalisation) {
  Value* y = net_.emit(op::Normalize{{2}, 1e-5F}, {net_.reshape(x_, {batch_, 2, height_ * 16})});
  y = net_.add(net_.multiply(net_.reshape(y, x_->shape), net_.weights({8, 1, 1})), net_.weights({8, 1, 1}));
  EXPECT_THAT(layers_after(net_.relu(y)),
              ElementsAre("Conv(add)", "Normalize(multiply_add, maximum)", "Conv"));
}

TEST_F(Layout, CancelsTheModelsOwnPermutes) {
  Value* y = net_.emit(op::Normalize{{3}, 1e-5F}, {net_.channels_last(x_)});
  y = net_.channels_first(net_.biased(net_.dense(net_.batch_norm(y), 8)));
  y = net_.add(x_, net_.multiply(y, net_.weights({8, 1, 1})));
  EXPECT_THAT(layers_after(y), ElementsAre("Conv(add)", "Normalize", "MatMul(add, add)", "Conv"));
}

TEST_F(Layout, LeavesTheTransposeOfAnOutputAfterTheEpilogue) {
  EXPECT_THAT(net_.optimized({net_.relu(x_)}), ElementsAre("Conv(add, maximum)", "Transpose"));
}

TEST_F(Layout, DoesNotTransposeMoreThanBefore) {
  Value* y = net_.relu(x_);
  Value* larger = net_.emit(op::Resize{{{batch_}, {8}, {height_ * 4}, {16}}}, {y});
  EXPECT_THAT(net_.optimized({larger, net_.apply(Function::tanh, y), net_.apply(Function::exp, y)}),
              testing::UnorderedElementsAre("Conv(add, maximum)", "Transpose", "Resize", "(tanh)", "(exp)"));
  EXPECT_EQ(net_.result().outputs()[0].value->producer->op.index(), Op(op::Resize{}).index());
}

TEST(Transposes, OfUnitAxesAreReshapes) {
  Network net;
  Value* y = net.planar_conv(net.input({net.symbol(2), 1, 6}), 1, {3, 1, 1});
  EXPECT_THAT(net.optimized({net.apply(Function::tanh, y)}), ElementsAre("Conv(add, tanh)"));
}

TEST(Transposes, BeforeFlatteningGoIntoTheWeights) {
  for (const bool transpose_b : {false, true}) {
    Network net;
    Value* x = net.relu(net.channels_first(net.conv(net.input({net.symbol(2), 2, 3, 2}), 4)));
    Value* weights = net.weights(transpose_b ? Shape{5, 24} : Shape{24, 5});
    Value* y = net.emit(op::MatMul{transpose_b}, {net.reshape(x, {x->shape[0], 24}), weights});
    EXPECT_THAT(net.optimized({y}), ElementsAre("Conv(maximum)", "MatMul"));
  }
}

TEST(Transposes, ThatMixRowsAndColumnsStay) {
  Network net;
  Value* x = net.transpose(net.input({3, 3, 2}), {1, 0, 2});
  EXPECT_THAT(net.optimized({net.dense(net.reshape(x, {3, 6}), 4)}), ElementsAre("Transpose", "MatMul"));
}

TEST(Transposes, OfASecondOperandGoIntoTheProduct) {
  Network net;
  Value* y = net.matmul(net.input({2, 3, 4}), net.transpose(net.input({2, 5, 4}), {0, 2, 1}));
  EXPECT_THAT(net.optimized({y}), ElementsAre("MatMul"));
}

TEST(Reshapes, AroundConvolutionsDoNotBlockFusion) {
  Network net;
  Value* x = net.input({1, 6, 2});
  for (int layer = 0; layer < 2; ++layer) {
    Value* y = net.biased(net.squeeze(net.conv(net.unsqueeze(x, {2}), 4, {3, 1, 1}), {2}));
    Value* negative = net.multiply(net.subtract(y, net.apply(Function::abs, y)), net.weights({4}));
    x = net.add(net.relu(y), net.multiply(negative, 0.5));
  }
  EXPECT_THAT(net.optimized({x}), ElementsAre("Conv(add, prelu)", "Conv(add, prelu)"));
  EXPECT_EQ(net.result().nodes().size(), 4);
}

TEST(Reshapes, DoNotKeepAPadFromItsConvolution) {
  Network net;
  Value* padded = net.pad(net.input({net.symbol(2), 6, 2}), {0, 2, 0});
  EXPECT_THAT(net.optimized({net.conv(net.unsqueeze(padded, {1}), 4)}), ElementsAre("Conv"));
}

TEST(Reshapes, AroundAProductCancel) {
  Network net;
  Value* x = net.input({net.symbol(2), net.symbol(3), 4});
  Value* y = net.reshape(net.dense(net.reshape(x, {x->shape[0] * x->shape[1], 4}), 4), x->shape);
  EXPECT_THAT(net.optimized({net.add(x, net.biased(y))}), ElementsAre("MatMul(add, add)"));
  EXPECT_EQ(net.result().nodes().size(), 1);
}

}  // namespace
}  // namespace strop::passes
