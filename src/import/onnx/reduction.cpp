// Reductions, running totals, softmax and the losses.

#include <limits>

#include "base/convert.h"
#include "import/common/arithmetic.h"
#include "import/common/movement.h"
#include "import/onnx/layers.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

using op::Reduction;

/// The axes of a Reduce operator.
struct Extent {
  Extent(Builder& b, Call& call)
      : axes(call.integers_or_input(b, "axes", 1).value_or(Integers())), keep(call.flag("keepdims", true)) {
    if (!call.flag("noop_with_empty_axes") && axes.empty()) {
      axes = axes_between(0, call.input(0)->rank());
    }
  }

  Value* sum(Builder& b, Value* x) const { return b.reduce(Reduction::sum, x, axes, keep); }

  Integers axes;
  bool keep;
};

template <Reduction reduction>
Operands reduce(Builder& b, Call& call) {
  const Extent extent(b, call);
  return {b.reduce(reduction, call.input(0), extent.axes, extent.keep)};
}

Operands reduce_l1(Builder& b, Call& call) {
  return {Extent(b, call).sum(b, b.apply(Function::abs, call.input(0)))};
}

Operands reduce_sum_square(Builder& b, Call& call) {
  return {Extent(b, call).sum(b, compose::square(b, call.input(0)))};
}

Value* as_real(Builder& b, Value* x) {
  return is_float(x->dtype) ? at_least_single(b, x) : b.cast(x, DType::f64);
}

Operands reduce_l2(Builder& b, Call& call) {
  Value* squares = compose::square(b, as_real(b, call.input(0)));
  return {b.cast(b.apply(Function::sqrt, Extent(b, call).sum(b, squares)), call.input(0)->dtype)};
}

Operands reduce_log_sum(Builder& b, Call& call) {
  Value* sum = Extent(b, call).sum(b, as_real(b, call.input(0)));
  return {b.cast(b.apply(Function::log, sum), call.input(0)->dtype)};
}

Operands reduce_log_sum_exp(Builder& b, Call& call) {
  const Extent extent(b, call);
  Value* x = call.input(0);
  return {b.cast(compose::log_sum_exp(b, as_real(b, x), extent.axes, extent.keep), x->dtype)};
}

template <bool largest>
Operands arg_extreme(Builder& b, Call& call) {
  Value* x = call.input(0);
  const int axis = normalize_axis(call.integer("axis", 0), x->rank());
  Value* positions = b.emit(op::ArgExtreme{axis, largest, call.flag("select_last_index")}, {x});
  return {call.flag("keepdims", true) ? positions : b.squeeze(positions, {axis})};
}

template <Reduction reduction>
Operands cumulate(Builder& b, Call& call) {
  Value* x = call.input(0);
  const int axis = normalize_axis(integer_of(b, call.input(1), "axis"), x->rank());
  return {b.emit(op::Cumulate{reduction, axis, call.flag("exclusive"), call.flag("reverse")}, {x})};
}

/// log(exp(x) + exp(y)), which is also right where both are the same infinity.
Value* log_add_exp(Builder& b, Value* x, Value* y) {
  Value* gap = b.select(b.apply(Function::equal, x, y), b.scalar(0, x->dtype), b.subtract(x, y));
  Value* ratio = b.apply(Function::exp, b.apply(Function::negate, b.apply(Function::abs, gap)));
  return b.add(b.apply(Function::maximum, x, y), compose::log1p(b, ratio));
}

/// Each round doubles the stretch that an element has gathered, so no exponential spans a wide range.
Operands log_cumulative_sum_exp(Builder& b, Call& call) {
  Value* x = at_least_single(b, call.input(0));
  const std::int64_t axis = call.integer("axis", 0);
  const std::int64_t length = compose::size_at(x, axis).value();
  for (std::int64_t reach = 1; reach < length; reach *= 2) {
    Value* joined =
        log_add_exp(b, b.slice(x, axis, 0, length - reach), b.slice(x, axis, reach, length - reach));
    x = b.concat({b.slice(x, axis, 0, reach), joined}, axis);
  }
  return {b.cast(x, call.input(0)->dtype)};
}

/// Applies `function(x, axis)` along the axis that softmax and its relatives mean in an opset.
template <class AlongAxis>
Value* along_classes(Builder& b, Call& call, Value* x, std::int64_t opset, AlongAxis function) {
  const int axis = normalize_axis(call.integer("axis", opset < 13 ? 1 : -1), x->rank());
  if (opset >= 13 || axis == x->rank() - 1) {
    return function(x, axis);
  }
  return b.reshape(function(compose::flatten(b, x, axis), 1), x->shape);
}

template <bool logarithm>
Operands softmax(Builder& b, Call& call) {
  return {softmax_layer(b, call, call.input(0), call.opset(), logarithm)};
}

Operands hardmax(Builder& b, Call& call) {
  return {along_classes(b, call, call.input(0), call.opset(), [&](Value* x, int axis) {
    Value* positions = compose::iota(b, x->shape[axis], x->rank() - 1 - axis);
    return b.cast(b.apply(Function::equal, b.emit(op::ArgExtreme{axis}, {x}), positions), x->dtype);
  })};
}

Value* likelihood_loss(Builder& b, Call& call, Value* log_probabilities) {
  const DType dtype = log_probabilities->dtype;
  Value* labels = b.cast(call.input(1), DType::i64);
  const std::int64_t ignored_label = call.integer("ignore_index", std::numeric_limits<std::int64_t>::min());
  Value* ignored = b.apply(Function::equal, labels, b.from_dim(ignored_label));
  labels = b.select(ignored, b.from_dim(0), labels);

  Value* class_weights = call.optional_input(2);
  Value* weights = class_weights != nullptr ? b.gather(class_weights, labels, 0) : b.scalar(1, dtype);
  Value* picked = b.emit(op::GatherElements{1}, {log_probabilities, b.unsqueeze(labels, {1})});
  Value* losses = b.multiply(b.apply(Function::negate, b.squeeze(picked, {1})), weights);
  losses = b.select(ignored, b.scalar(0, dtype), losses);

  const auto total = [&](Value* x) { return b.reduce(Reduction::sum, x, axes_between(0, x->rank()), false); };
  const auto reduction = call.choice<std::optional<Reduction>>(
      "reduction", {{"mean", Reduction::mean}, {"sum", Reduction::sum}, {"none", std::nullopt}});
  if (reduction == Reduction::mean) {
    return b.divide(total(losses), total(b.select(ignored, b.scalar(0, dtype), weights)));
  }
  return reduction ? total(losses) : losses;
}

Operands negative_log_likelihood(Builder& b, Call& call) {
  return {likelihood_loss(b, call, call.input(0))};
}

Operands softmax_cross_entropy(Builder& b, Call& call) {
  Value* log_probabilities = b.emit(op::Softmax{1, true}, {call.input(0)});
  return {likelihood_loss(b, call, log_probabilities), log_probabilities};
}

constexpr Operator kReductionOperators[] = {
    {"ArgMax", arg_extreme<true>},
    {"ArgMin", arg_extreme<false>},
    {"CumProd", cumulate<Reduction::product>},
    {"CumSum", cumulate<Reduction::sum>},
    {"Hardmax", hardmax},
    {"LogCumSumExp", log_cumulative_sum_exp},
    {"LogSoftmax", softmax<true>},
    {"NegativeLogLikelihoodLoss", negative_log_likelihood},
    {"ReduceL1", reduce_l1},
    {"ReduceL2", reduce_l2},
    {"ReduceLogSum", reduce_log_sum},
    {"ReduceLogSumExp", reduce_log_sum_exp},
    {"ReduceMax", reduce<Reduction::maximum>},
    {"ReduceMean", reduce<Reduction::mean>},
    {"ReduceMin", reduce<Reduction::minimum>},
    {"ReduceProd", reduce<Reduction::product>},
    {"ReduceSum", reduce<Reduction::sum>},
    {"ReduceSumSquare", reduce_sum_square},
    {"Softmax", softmax<false>},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy},
};

}  // namespace

Value* softmax_layer(Builder& b, Call& call, Value* x, std::int64_t opset, bool logarithm) {
  return along_classes(b, call, x, opset, [&](Value* scores, int axis) {
    return b.emit(op::Softmax{axis, logarithm}, {scores});
  });
}

OperatorTable reduction_operators() {
  return kReductionOperators;
}

}  // namespace strop::onnx
