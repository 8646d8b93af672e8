// Scales are powers of two, so that the integer layers give exactly what the float ones did.

#include "support/network.h"

namespace strop::passes {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::EndsWith;
using testing::StartsWith;

class Integers : public testing::Test {
 protected:
  Value* quantized(Value* x, double scale, double zero_point = 0, DType dtype = DType::u8) {
    return net_.emit(op::Quantize{}, {x, net_.scalar(scale, DType::f32), net_.scalar(zero_point, dtype)});
  }

  /// What the codes of a Quantize stand for.
  Value* real(Value* codes) {
    return net_.emit(op::Dequantize{}, {codes, codes->producer->inputs[1], codes->producer->inputs[2]});
  }

  Value* rounded(Value* x, double scale, double zero_point = 0, DType dtype = DType::u8) {
    return real(quantized(x, scale, zero_point, dtype));
  }

  /// With a scale for each position along the first axis.
  Value* weights(const Shape& shape) {
    std::vector<float> scales(shape[0], 0x1p-7F);
    scales[0] = 0x1p-8F;
    Shape along_first(shape.size(), 1);
    along_first[0] = shape[0];
    Value* scale = net_.constant(Tensor::of(along_first, scales));
    Value* zero = net_.scalar(0, DType::i8);
    return net_.emit(op::Dequantize{},
                     {net_.emit(op::Quantize{}, {net_.weights(shape), scale, zero}), scale, zero});
  }

  /// As a channels-first importer spells it.
  Value* conv(Value* x, std::int64_t outputs, std::int64_t size = 1) {
    Value* taps = net_.transpose(weights({outputs, x->shape[1].value(), size, size}), {2, 3, 1, 0});
    return net_.channels_first(net_.emit(op::Conv{Window(2, {size})}, {net_.channels_last(x), taps}));
  }

  Value* max_pool(Value* x) {
    return net_.channels_first(net_.pool(net_.channels_last(x), op::Pooling::maximum, {2, 2}));
  }

  /// The operator and the type of the result of each layer.
  Layers kinds_for(Value* y) {
    net_.optimized({y}, 0);
    Layers kinds;
    for (const Node* node : net_.result().nodes()) {
      if (!holds_any<op::Reshape, op::Transpose>(node->op)) {
        kinds.push_back(fmt::format("{} {}", name_of(node->op), name_of(node->output()->dtype)));
      }
    }
    return kinds;
  }

  Network net_;
  Value* x_ = net_.input({net_.symbol(2), 4, 6, 6});
};

TEST_F(Integers, KeepResidualBlocksInBytes) {
  Value* x = rounded(x_, 0x1p-6, 128);
  for (const bool projects : {true, false}) {
    Value* inner = rounded(net_.relu(conv(x, 3)), 0x1p-6);
    Value* shortcut = projects ? rounded(conv(x, 4), 0x1p-5, 101) : x;
    x = rounded(net_.relu(net_.add(rounded(conv(inner, 4), 0x1p-5, 77), shortcut)), 0x1p-5);
  }
  EXPECT_THAT(kinds_for(x), ElementsAre("Quantize uint8", "IntegerConv uint8", "IntegerConv uint8",
                                        "IntegerConv uint8", "IntegerConv uint8", "IntegerConv float32"));
}

TEST_F(Integers, PadPoolAndJoinBytesOfEitherSign) {
  for (const DType dtype : {DType::u8, DType::i8}) {
    Value* x = rounded(x_, 0x1p-6, 100, dtype);
    Value* wide = rounded(conv(net_.pad(x, {0, 0, 1, 1}), 3, 3), 0x1p-4, 7, dtype);
    Value* joined = rounded(net_.concat({wide, rounded(conv(x, 2), 0x1p-5, 9, dtype)}, 1), 0x1p-4, 7, dtype);
    x_ = conv(rounded(max_pool(joined), 0x1p-4, 7, dtype), 4);
  }
  Layers once = {"Quantize uint8", "IntegerConv uint8", "IntegerConv uint8",
                 "Concat uint8",   "Pool uint8",        "IntegerConv uint8"};
  Layers twice = once;
  twice.insert(twice.end(), once.begin() + 1, once.end());
  twice.back() = "IntegerConv float32";
  EXPECT_EQ(kinds_for(x_), twice);
}

TEST_F(Integers, ServeOnlyTheLayersThatAreQuantised) {
  Value* y = net_.relu(conv(rounded(x_, 0x1p-6, 128), 4));
  y = net_.relu(conv(y, 4));
  EXPECT_THAT(kinds_for(conv(rounded(max_pool(y), 0x1p-5), 2)),
              ElementsAre("Quantize uint8", "IntegerConv float32", "Conv float32", "Quantize uint8",
                          "Pool uint8", "IntegerConv float32"));
}

TEST_F(Integers, MultiplyTwoActivations) {
  Value* keys = net_.transpose(rounded(x_, 0x1p-5, 3, DType::i8), {0, 1, 3, 2});
  Value* scores = net_.matmul(rounded(x_, 0x1p-6, 128), keys);
  EXPECT_THAT(kinds_for(quantized(scores, 0x1p-3, -4, DType::i8)),
              ElementsAre("Quantize uint8", "Quantize uint8", "IntegerMatMul int8"));
  EXPECT_TRUE(net_.result().outputs()[0].value->producer->as<op::IntegerMatMul>()->transpose_b);
}

TEST_F(Integers, RunOtherArithmeticBetweenBytesInOneLayer) {
  Value* x = rounded(x_, 0x1p-6, 128);
  Value* gated = rounded(net_.multiply(x, x), 0x1p-6);
  EXPECT_THAT(kinds_for(net_.add(conv(gated, 4), conv(x, 4))),
              ElementsAre("Quantize uint8", "IntegerElementwise uint8", "IntegerConv float32",
                          "IntegerConv float32"));
}

TEST_F(Integers, LetEachReaderDequantiseForItself) {
  Value* x = rounded(x_, 0x1p-6, 128);
  Value* sum = rounded(net_.add(rounded(conv(x, 4), 0x1p-5, 64), x), 0x1p-4, 8);
  EXPECT_THAT(kinds_for(conv(rounded(net_.concat({x, sum}, 1), 0x1p-4, 8), 2)),
              testing::UnorderedElementsAre("Quantize uint8", "IntegerElementwise uint8", "IntegerConv uint8",
                                            "Concat uint8", "IntegerConv float32"));
}

TEST_F(Integers, LeaveAnInputWithSeveralScalesInFloats) {
  Value* scales = net_.constant(Tensor::of<float>({4, 1, 1}, {0.5F, 0.25F, 0.5F, 0.125F}));
  Value* x = real(net_.emit(op::Quantize{}, {x_, scales, net_.scalar(0, DType::i8)}));
  EXPECT_THAT(kinds_for(conv(x, 4)), Each(AllOf(EndsWith("float32"), testing::Not(StartsWith("Integer")))));
}

TEST_F(Integers, KeepWeightsInBytesOnlyForFewRowsOfFloats) {
  const auto dense = [&](std::int64_t rows) {
    return net_.emit(op::MatMul{true}, {net_.input({rows, 64}), weights({64, 64})});
  };
  EXPECT_THAT(net_.optimized({dense(1), dense(8)}),
              testing::UnorderedElementsAre("IntegerMatMul(multiply)", "MatMul"));
}

TEST_F(Integers, DequantiseTheWeightsThatALoopCaptures) {
  Value* matrix = weights({6, 6});
  const auto body = [&](Builder& inner, Value* /*trip*/, const std::vector<Value*>& carried) {
    return Builder::Trip{nullptr, {inner.matmul(carried[0], matrix)}};
  };
  net_.optimized(net_.loop(net_.from_dim(x_->shape[0]), nullptr, {x_}, body));
  const Graph& inner = *subgraphs_of(net_.result().outputs()[0].value->producer->op).at(0);
  EXPECT_TRUE(inner.outputs().back().value->producer->inputs.at(1)->constant);
}

}  // namespace
}  // namespace strop::passes
