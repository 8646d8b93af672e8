// Reductions, scans, rankings and products.

#include <algorithm>

#include "import/common/arithmetic.h"
#include "import/tensorflow/call.h"

namespace strop::tensorflow {
namespace {

using op::Reduction;

Value* reduce_as_asked(Call& call, Reduction reduction, Value* x) {
  Integers axes;
  for (const std::int64_t axis : call.constants(1, "the axes")) {
    axes.push_back(normalize_axis(axis, x->rank()));
  }
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  const bool keep_axes = call.flag("keep_dims");
  return axes.empty() ? x : call.builder().reduce(reduction, x, axes, keep_axes);
}

template <Reduction reduction>
Outputs reduce(Call& call) {
  return reduce_as_asked(call, reduction, call.input(0));
}

Outputs euclidean_norm(Call& call) {
  Builder& b = call.builder();
  return b.apply(Function::sqrt, reduce_as_asked(call, Reduction::sum, compose::square(b, call.input(0))));
}

int axis_input(Call& call) {
  return normalize_axis(call.constant(1, "the axis"), call.input(0)->rank());
}

template <bool largest>
Outputs arg_extreme(Call& call) {
  Builder& b = call.builder();
  const int axis = axis_input(call);
  Value* positions = b.emit(op::ArgExtreme{.axis = axis, .largest = largest}, {call.input(0)});
  return b.cast(b.squeeze(positions, {axis}), call.dtype("output_type", DType::i64));
}

template <Reduction reduction>
Outputs cumulate(Call& call) {
  const op::Cumulate scan = {reduction, axis_input(call), call.flag("exclusive"), call.flag("reverse")};
  return call.builder().emit(scan, {call.input(0)});
}

template <bool logarithm>
Outputs softmax(Call& call) {
  return call.builder().emit(op::Softmax{normalize_axis(-1, call.input(0)->rank()), logarithm},
                             {call.input(0)});
}

Outputs top_k(Call& call) {
  call.ignore({"sorted"});
  Builder& b = call.builder();
  const Dim count = call.operands().size() > 1 ? call.size(1) : call.integer("k");
  const std::vector<Value*> top = b.emit_all(
      op::TopK{.axis = normalize_axis(-1, call.input(0)->rank()), .count = count}, {call.input(0)});
  return std::vector{top[0], b.cast(top[1], call.dtype("index_type", DType::i32))};
}

Value* matrix_product(Call& call, bool transpose_a, bool transpose_b) {
  call.ignore({"grad_a", "grad_b", "grad_x", "grad_y"});
  Builder& b = call.builder();
  const auto operand = [&](std::size_t index, bool is_transposed) {
    Value* x = b.cast(call.input(index), call.dtype("Tout", call.input(0)->dtype));
    return is_transposed ? b.move_axis(x, -1, -2) : x;
  };
  // Weights are best transposed once, now.
  const bool is_flagged = transpose_b && !call.input(1)->constant;
  return b.emit(op::MatMul{is_flagged}, {operand(0, transpose_a), operand(1, transpose_b && !is_flagged)});
}

Outputs plain_product(Call& call) {
  return matrix_product(call, call.flag("transpose_a"), call.flag("transpose_b"));
}

Outputs batched_product(Call& call) {
  return matrix_product(call, call.flag("adj_x"), call.flag("adj_y"));
}

Outputs einsum(Call& call) {
  return compose::einsum(call.builder(), call.get<std::string>("equation"), call.inputs());
}

Outputs determinant(Call& call) {
  return call.builder().emit(op::Determinant{}, {call.input(0)});
}

}  // namespace

std::vector<Operation> reduction_operations() {
  return {
      {"All", reduce<Reduction::minimum>},
      {"Any", reduce<Reduction::maximum>},
      {"ArgMax", arg_extreme<true>},
      {"ArgMin", arg_extreme<false>},
      {"BatchMatMul", batched_product},
      {"BatchMatMulV2", batched_product},
      {"BatchMatMulV3", batched_product},
      {"Cumprod", cumulate<Reduction::product>},
      {"Cumsum", cumulate<Reduction::sum>},
      {"Einsum", einsum},
      {"EuclideanNorm", euclidean_norm},
      {"LogSoftmax", softmax<true>},
      {"MatMul", plain_product},
      {"MatrixDeterminant", determinant},
      {"Max", reduce<Reduction::maximum>},
      {"Mean", reduce<Reduction::mean>},
      {"Min", reduce<Reduction::minimum>},
      {"Prod", reduce<Reduction::product>},
      {"Softmax", softmax<false>},
      {"Sum", reduce<Reduction::sum>},
      {"TopK", top_k},
      {"TopKV2", top_k},
  };
}

}  // namespace strop::tensorflow
