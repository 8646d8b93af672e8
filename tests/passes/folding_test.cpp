#include "support/network.h"

namespace strop::passes {
namespace {

using op::Pooling;
using testing::ElementsAre;
using testing::HasSubstr;

/// About half of the scales that `batch_norm` draws are negative.
class Folding : public testing::Test {
 protected:
  Layers layers_of_output(Value* y) { return net_.optimized({y}); }
  Value* padded(Value* x, double fill = 0) { return net_.pad(x, {0, 1, 1, 0}, fill); }

  Network net_;
  Value* x_ = net_.input({net_.symbol(2), 7, 7, 4});
};

TEST_F(Folding, PutsNormalisationsIntoWeightsOnce) {
  Value* y = net_.batch_norm(net_.batch_norm(net_.biased(net_.conv(x_, 6, {3, 1, 1}, 2))));
  EXPECT_THAT(layers_of_output(y), ElementsAre("Conv(add)"));
  EXPECT_THAT(net_.log(), HasSubstr("fold a scale into weights: 1\n"));
}

TEST_F(Folding, IsNotDeterredByTheComparisonInAnActivation) {
  Value* y = net_.batch_norm(net_.biased(net_.conv(x_, 6)));
  Value* elu =
      net_.select(net_.apply(Function::less, y, 0.0), net_.subtract(net_.apply(Function::exp, y), 1.0), y);
  EXPECT_THAT(layers_of_output(elu), ElementsAre("Conv(add, less, exp, add, select)"));
}

TEST_F(Folding, ScalesEveryKindOfProduct) {
  Value* y = net_.relu(net_.batch_norm(net_.conv_transpose(x_, 3, {3, 2, 1})));
  y = net_.batch_norm(net_.emit(op::MatMul{true}, {y, net_.weights({5, 3})}));
  EXPECT_THAT(layers_of_output(y), ElementsAre("ConvTranspose(add, maximum)", "MatMul(add)"));
}

TEST_F(Folding, PutsANormalisationIntoTheUnpaddedConvolutionAfterIt) {
  EXPECT_THAT(layers_of_output(net_.biased(net_.conv(net_.batch_norm(x_), 6, {3, 2, 0}, 2))),
              ElementsAre("Conv(add)"));
}

TEST_F(Folding, KeepsAShiftBeforeZeroPadding) {
  EXPECT_THAT(layers_of_output(net_.conv(padded(net_.batch_norm(x_)), 6, {3})),
              ElementsAre("(multiply_add)", "Conv"));
  EXPECT_THAT(net_.log(), HasSubstr("the padding is not shifted"));
}

TEST_F(Folding, KeepsNegativeScalesOnTheirSideOfMaxPooling) {
  Value* y = net_.batch_norm(net_.pool(net_.conv(x_, 6), Pooling::maximum, {2, 2}));
  EXPECT_THAT(layers_of_output(y), ElementsAre("Conv", "Pool(multiply_add)"));
}

TEST_F(Folding, DoesNotCopyLargeSharedWeights) {
  Value* weights = net_.weights({4, 512});
  Value* scaled = net_.multiply(net_.matmul(x_, weights), 2.0);
  EXPECT_THAT(net_.optimized({scaled, net_.matmul(net_.input({1, 4}), weights)}),
              testing::Contains("MatMul(multiply)"));
}

TEST_F(Folding, KeepsAPadThatIsNotZero) {
  EXPECT_THAT(layers_of_output(net_.conv(padded(x_, 1), 2, {3})), ElementsAre("Pad", "Conv"));
}

TEST_F(Folding, PutsZerosIntoAveragePooling) {
  EXPECT_THAT(layers_of_output(net_.pool(padded(x_), Pooling::average, {3, 2})), ElementsAre("Pool"));
}

TEST_F(Folding, KeepsZerosThatAnAverageCountsUnlikeItsOwn) {
  EXPECT_THAT(layers_of_output(net_.pool(padded(x_), Pooling::average, {3, 2, 1})),
              ElementsAre("Pad", "Pool"));
}

TEST_F(Folding, KeepsZerosThatCouldWinAMaximum) {
  EXPECT_THAT(layers_of_output(net_.pool(padded(x_), Pooling::maximum, {3, 2})), ElementsAre("Pad", "Pool"));
}

TEST_F(Folding, PutsZerosIntoMaxPoolingAfterRelu) {
  Value* y = net_.pool(padded(net_.relu(net_.conv(x_, 3))), Pooling::maximum, {3, 2});
  EXPECT_THAT(layers_of_output(y), ElementsAre("Conv(maximum)", "Pool"));
}

TEST_F(Folding, TakesTanhAfterMaxPooling) {
  Value* y = net_.pool(net_.apply(Function::tanh, net_.conv(x_, 3)), Pooling::maximum, {2, 2});
  EXPECT_THAT(layers_of_output(y), ElementsAre("Conv", "Pool(tanh)"));
}

TEST_F(Folding, KeepsTanhBeforeAveragePooling) {
  Value* y = net_.pool(net_.apply(Function::tanh, net_.conv(x_, 3)), Pooling::average, {2, 2});
  EXPECT_THAT(layers_of_output(y), ElementsAre("Conv(tanh)", "Pool"));
}

TEST_F(Folding, PutsReluWhereItIsFree) {
  Value* after = net_.relu(net_.pool(net_.biased(net_.conv(x_, 3)), Pooling::maximum, {2, 2}));
  Value* before = net_.pool(net_.relu(x_), Pooling::maximum, {2, 2});
  EXPECT_THAT(net_.optimized({after, before}),
              testing::UnorderedElementsAre("Conv(add, maximum)", "Pool", "Pool(maximum)"));
}

TEST_F(Folding, DropsTheRowsThatPoolingNeverReads) {
  Value* y = net_.pool(net_.relu(net_.biased(net_.conv(x_, 3, {3, 1, 2}))), Pooling::maximum, {2, 2});
  EXPECT_THAT(layers_of_output(y), ElementsAre("Conv(add, maximum)", "Pool"));
  EXPECT_EQ(net_.result().nodes()[0]->output()->shape[1], 8);
}

TEST_F(Folding, MakesACausalConvolutionOfAPaddedOneAndASlice) {
  Value* y = net_.biased(net_.conv(net_.input({1, net_.symbol(5), 2}), 3, {3, 1, 2}));
  EXPECT_THAT(layers_of_output(net_.relu(net_.slice(y, 1, 0, y->shape[1] - 2))),
              ElementsAre("Conv(add, maximum)"));
}

TEST_F(Folding, MakesAConvolutionOfATransposedOneWithoutStride) {
  EXPECT_THAT(layers_of_output(net_.conv_transpose(x_, 3, {4, 1, 1})), ElementsAre("Conv"));
}

TEST_F(Folding, DropsTapsThatReadOnlyPadding) {
  EXPECT_THAT(layers_of_output(net_.conv(net_.input({2, 2, 2, 4}), 3, {3, 2, 1})), ElementsAre("MatMul"));
  EXPECT_EQ(net_.result().nodes().back()->inputs[1]->shape, (Dims{16, 3}));
}

TEST_F(Folding, MixesChannelsWhereThereAreFewerPixels) {
  Value* y = net_.pool(net_.biased(net_.conv(x_, 3)), Pooling::average, {3, 2, 1});
  y = net_.emit(op::Resize{{{x_->shape[0]}, {8}, {8}, {3}}}, {net_.apply(Function::tanh, y)});
  EXPECT_THAT(layers_of_output(net_.relu(net_.biased(net_.conv(y, 2)))),
              ElementsAre("Pool", "Conv(add, tanh)", "Conv(add, maximum)", "Resize"));
}

TEST_F(Folding, KeepsABiasBeforeAnAverageThatCountsPadding) {
  Value* y = net_.pool(net_.biased(net_.conv(x_, 3)), Pooling::padded_average, {3, 2, 1});
  EXPECT_THAT(layers_of_output(y), ElementsAre("Conv(add)", "Pool"));
}

TEST_F(Folding, KeepsAnActivationAfterInterpolation) {
  Value* y = net_.emit(op::Resize{{{x_->shape[0]}, {14}, {14}, {4}}, op::Interpolation::linear}, {x_});
  EXPECT_THAT(layers_of_output(net_.relu(net_.biased(net_.conv(y, 2)))),
              ElementsAre("Conv(add)", "Resize", "(maximum)"));
}

TEST_F(Folding, MixesTheEnlargedPartsOfAConcatWhileTheyAreSmall) {
  const Dim batch = x_->shape[0];
  const auto enlarged = [&](std::int64_t side, op::Interpolation interpolation) {
    return net_.emit(op::Resize{{{batch}, {7}, {7}, {32}}, interpolation},
                     {net_.input({batch, side, side, 32})});
  };
  Value* y = net_.concat({x_, enlarged(3, op::Interpolation::nearest), net_.input({batch, 7, 7, 5}),
                          enlarged(2, op::Interpolation::linear)},
                         3);
  EXPECT_THAT(layers_of_output(net_.relu(net_.biased(net_.conv(y, 6)))),
              testing::UnorderedElementsAre("Conv", "Resize", "Conv", "Resize", "Concat",
                                            "Conv(add, add, add, maximum)"));
}

TEST_F(Folding, KeepsAConcatOfEnlargedPartsThatIsNeededWhole) {
  Value* small = net_.input({x_->shape[0], 3, 3, 32});
  Value* y = net_.concat({x_, net_.emit(op::Resize{{{x_->shape[0]}, {7}, {7}, {32}}}, {small})}, 3);
  EXPECT_THAT(layers_of_output(net_.add(net_.conv(y, 36), y)), ElementsAre("Resize", "Concat", "Conv(add)"));
}

TEST_F(Folding, ComputesOnlyTheTokenThatIsRead) {
  Value* y = net_.dense(net_.relu(net_.dense(net_.emit(op::Normalize{{3}, 0.1F}, {x_}), 8)), 4);
  EXPECT_THAT(layers_of_output(net_.slice(net_.add(x_, y), 1, 6, 1)),
              ElementsAre("Slice", "Normalize", "MatMul(maximum)", "MatMul(add)"));
}

TEST_F(Folding, DoesNotSliceBetweenAConvolutionAndItsEpilogue) {
  Value* y = net_.slice(net_.relu(net_.biased(net_.conv(x_, 4, {3}))), 1, 2, 1);
  EXPECT_THAT(layers_of_output(y), ElementsAre("Conv(add, maximum)", "Slice"));
}

TEST_F(Folding, RoundsInTheEpilogueBetweenQuantisedLayers) {
  const auto requantized = [&](Value* x, double zero_point) {
    Value* scale = net_.scalar(1.0 / 256, DType::f32);
    Value* zero = net_.scalar(zero_point, DType::u8);
    Value* levels = net_.reshape(net_.emit(op::Quantize{}, {x, scale, zero}), {x->shape[0], 49, 4});
    return net_.emit(op::Dequantize{}, {levels, scale, zero});
  };
  Value* sum = net_.add(requantized(net_.conv(x_, 4), 100), requantized(x_, 7));
  EXPECT_THAT(layers_of_output(net_.dense(requantized(sum, 0), 2)),
              ElementsAre(testing::StartsWith("Conv(divide, round, clamp,"), "MatMul"));
}

TEST_F(Folding, PoolsBytesAsFloats) {
  Value* bytes = net_.cast(net_.multiply(x_, 300.0), DType::i8);
  EXPECT_THAT(layers_of_output(net_.pool(bytes, op::Pooling::maximum, {3, 2, 1})),
              ElementsAre("(multiply)", "Cast", "Cast", "Pool", "Cast"));
}

TEST_F(Folding, KeepsCastsThatSaturate) {
  Value* whole = net_.apply(Function::round, net_.multiply(x_, 300.0));
  EXPECT_THAT(layers_of_output(net_.cast(net_.cast(whole, DType::i8), DType::f32)),
              testing::Contains("Cast").Times(2));
}

TEST_F(Folding, CropsInATransposedConvolution) {
  Value* y = net_.slice(net_.biased(net_.conv_transpose(x_, 3, {3, 2})), 2, 1, 11);
  EXPECT_THAT(layers_of_output(y), ElementsAre("ConvTranspose(add)"));
}

TEST_F(Folding, TurnsWindowsThatCoverTheImageIntoReductionsAndProducts) {
  EXPECT_THAT(layers_of_output(net_.conv(net_.pool(x_, Pooling::average, {7, 7}), 3)),
              ElementsAre("Reduce", "MatMul"));
}

}  // namespace
}  // namespace strop::passes
