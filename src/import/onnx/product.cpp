// Matrix products and their kin.

#include "base/convert.h"
#include "import/common/arithmetic.h"
#include "import/common/movement.h"
#include "import/onnx/layers.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

Value* scaled(Builder& b, Value* x, float factor) {
  if (factor == 1) {
    return x;
  }
  return is_float(x->dtype) ? b.multiply(x, factor)
                            : b.cast(b.multiply(b.cast(x, DType::f64), factor), x->dtype);
}

/// alpha * x y, with either side transposed as the attributes say. Transposing a vector does nothing.
Value* scaled_product(Builder& b, Call& call, Value* x, Value* y) {
  if (call.flag("transA") && x->rank() >= 2) {
    x = b.move_axis(x, -1, -2);
  }
  Value* result = nullptr;
  if (!call.flag("transB") || y->rank() < 2) {
    result = b.matmul(x, y);
  } else if (x->rank() == 1) {
    result = b.squeeze(b.emit(op::MatMul{true}, {b.unsqueeze(x, {0}), y}), {-2});
  } else {
    result = b.emit(op::MatMul{true}, {x, y});
  }
  return scaled(b, result, call.real("alpha", 1));
}

Operands matmul(Builder& b, Call& call) {
  return {b.matmul(call.input(0), call.input(1))};
}

Operands gemm(Builder& b, Call& call) {
  return {gemm_layer(b, call, call.input(0), call.input(1), call.optional_input(2))};
}

Operands fused_gemm(Builder& b, Call& call) {
  Value* y = gemm_layer(b, call, call.input(0), call.input(1), call.optional_input(2));
  return {activate(b, call, call.text("activation"), "activation_", y)};
}

Operands fused_matmul(Builder& b, Call& call) {
  const auto side = [&](std::size_t index, std::string_view batch_flag) {
    return call.flag(batch_flag) ? b.move_axis(call.input(index), 0, -2) : call.input(index);
  };
  return {scaled_product(b, call, side(0, "transBatchA"), side(1, "transBatchB"))};
}

/// Goes through the groups, and multiplies each one's weights with only the rows that chose it.
Operands grouped_matmul(Builder& b, Call& call) {
  Value* rows = call.input(0);
  Value* weights = call.input(1);
  Value* choices = b.cast(call.input(2), DType::i64);
  require_rank(weights, 3, "the weights");
  require_rank(choices, 2, "group_indices");
  const bool transposed = call.flag("transB");
  const Dims shape = {choices->shape[0], choices->shape[1], weights->shape[transposed ? 1 : 2]};

  const auto add_group = [&](Builder& body, Value* group, const std::vector<Value*>& carried) {
    Value* chosen = body.apply(Function::equal, choices, group);
    Value* places = body.emit(op::NonZero{Dim::size_symbol("rows")}, {chosen});
    Value* own_rows = body.gather(rows, compose::take(body, places, 1, 0), 0);
    Value* products = body.emit(op::MatMul{transposed}, {own_rows, body.gather(weights, group, 0)});
    return Builder::Trip{.carried = {body.emit(op::ScatterND{}, {carried[0], places, products})}};
  };
  Value* y = b.loop(b.from_dim(weights->shape[0]), nullptr, {b.filled(0, rows->dtype, shape)}, add_group)[0];
  Value* bias = call.optional_input(3);
  return {bias != nullptr ? b.add(y, b.gather(bias, choices, 0)) : y};
}

Operands einsum(Builder& b, Call& call) {
  return {compose::einsum(b, call.text("equation"), call.inputs())};
}

Operands determinant(Builder& b, Call& call) {
  return {b.emit(op::Determinant{}, {call.input(0)})};
}

constexpr Operator kProductOperators[] = {
    {"Det", determinant},
    {"Einsum", einsum},
    {"Gemm", gemm},
    {"GroupedMatMul", grouped_matmul},
    {"MatMul", matmul},
    {"com.microsoft.FusedGemm", fused_gemm},
    {"com.microsoft.FusedMatMul", fused_matmul},
    {"com.microsoft.TransposeMatMul", fused_matmul},
};

}  // namespace

Value* gemm_layer(Builder& b, Call& call, Value* x, Value* y, Value* c) {
  call.ignore({"broadcast"});
  Value* result = scaled_product(b, call, x, y);
  const float beta = call.real("beta", 1);
  return c != nullptr && beta != 0 ? b.add(result, scaled(b, c, beta)) : result;
}

OperatorTable product_operators() {
  return kProductOperators;
}

}  // namespace strop::onnx
