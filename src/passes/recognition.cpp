// The formulas are in the canonical forms that the algebra rules give: x / c is x * (1 / c), x - c is
// x + -c, -x is x * -1, and whole powers are products.

#include <cmath>
#include <numbers>

#include "passes/pattern.h"
#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

Pattern of(Function function, const Pattern& operand) {
  return call(function, {operand});
}
Pattern relu(const Pattern& operand) {
  return call(Function::maximum, {operand, 0.0});
}
Pattern mean(const Pattern& operand) {
  return reduced(op::Reduction::mean, operand);
}

using Make = std::function<Patch(const Match& found, Builder& builder)>;

/// A rule that replaces a formula in `x`, which must have the result's shape.
Rule recognise(std::string_view name, const Pattern& x, const Pattern& formula, const Make& make) {
  return {name, [=](Node& node, Builder& builder) -> Patch {
            const std::optional<Match> found = match(formula, node);
            if (!found || (*found)[x]->type() != node.output()->type()) {
              return {};
            }
            return found->is_self_contained() ? make(*found, builder)
                                              : Patch::declined("an inner value is used elsewhere");
          }};
}

Rule recognise(Function function, const Pattern& x, const Pattern& formula) {
  return recognise(name_of(function), x, formula, [=](const Match& found, Builder& builder) -> Patch {
    return builder.apply(function, found[x]);
  });
}

Rules activation_rules() {
  const Pattern x = anything();
  const double steepness = std::sqrt(2 / std::numbers::pi);
  const double cubic = 0.044715;
  const Pattern small_square = product_of(x, x, cubic);
  const Pattern polynomial = (x + ((x * x * x * cubic) | (small_square * x))) * steepness |
                             product_of(x, steepness, 1.0 + small_square);
  const Pattern relu6 = call(Function::clamp, {x + 3.0, 0.0, 6.0});
  const Pattern hard_sigmoid =
      call(Function::clamp, {(x * (1.0 / 6) + 0.5) | ((x + 3.0) * (1.0 / 6)), 0.0, 1.0});
  const Pattern error = of(Function::erf, (x * std::sqrt(0.5)) | (x / std::sqrt(2.0)));
  const Pattern logistic_divisor = 1.0 + of(Function::exp, x * -1.0);
  return {
      recognise(Function::sigmoid, x, 1.0 / logistic_divisor),
      recognise(Function::silu, x, (x * of(Function::sigmoid, x)) | (x / logistic_divisor)),
      recognise(Function::gelu, x,
                product_of(x, 0.5, 1.0 + error) | (x * (error * 0.5 + 0.5)) |
                    product_of(x, 0.5, 1.0 - of(Function::erf, x * -std::sqrt(0.5)))),
      recognise(Function::gelu_tanh, x, product_of(x, 0.5, 1.0 + of(Function::tanh, polynomial))),
      recognise(Function::hard_swish, x, product_of(x, relu6, 1.0 / 6) | (x * hard_sigmoid)),
  };
}

Rules prelu_rules() {
  const Pattern x = anything();
  const Pattern a = any_constant();
  const auto with_slope = [=](double factor) -> Make {
    return [=](const Match& found, Builder& builder) -> Patch {
      return builder.apply(Function::prelu, found[x], builder.multiply(found[a], factor));
    };
  };
  const auto precedes = [](const Pattern& low, const Pattern& high) {
    return call(Function::less, {low, high}) | call(Function::less_equal, {low, high});
  };
  const Pattern selected = call(Function::select, {precedes(x, 0.0), x * a, x}) |
                           call(Function::select, {precedes(0.0, x), x, x * a});
  const Pattern negative_part = call(Function::minimum, {x, 0.0});
  const Make if_slope_is_gentle = [=](const Match& found, Builder& builder) {
    const std::optional<double> slope = scalar_of(found[a]);
    return slope && *slope > 0 && *slope <= 1 ? with_slope(1)(found, builder) : Patch();
  };
  return {
      recognise("prelu", x, selected | (relu(x) + negative_part * a) | (relu(x) - relu(x * -1.0) * a),
                with_slope(1)),
      recognise("prelu", x, relu(x) + relu(x * -1.0) * a, with_slope(-1)),
      recognise("prelu", x, relu(x) + (x - of(Function::abs, x)) * a, with_slope(2)),
      recognise("prelu", x, call(Function::maximum, {x, x * a}), if_slope_is_gentle),
  };
}

Rules softmax_rules() {
  const Pattern x = anything();
  const Pattern shifted = (x - reduced(op::Reduction::maximum, x)) | x;
  const Pattern exponential = of(Function::exp, shifted);
  const Pattern total = reduced(op::Reduction::sum, exponential);
  const auto softmax = [=](bool logarithm) -> Make {
    return [=](const Match& found, Builder& builder) {
      return found.axes().size() == 1
                 ? Patch(builder.emit(op::Softmax{found.axes()[0], logarithm}, {found[x]}))
                 : Patch();
    };
  };
  return {
      recognise("softmax", x, exponential / total, softmax(false)),
      recognise("log softmax", x, shifted - of(Function::log, total), softmax(true)),
  };
}

Rules normalization_rules() {
  const Pattern x = anything();
  const Pattern epsilon = any_scalar();
  const Pattern gamma = any_constant();
  const Pattern beta = any_constant();
  const auto scaled_by_spread = [&](const Pattern& value, const Pattern& variance) {
    const Pattern inverse = of(Function::rsqrt, variance + epsilon);
    return (value / of(Function::sqrt, variance + epsilon)) | (value * (inverse | (inverse * gamma)));
  };
  const auto normalize = [=](bool center) -> Make {
    return [=](const Match& found, Builder& builder) -> Patch {
      const auto amount = static_cast<float>(*scalar_of(found[epsilon]));
      Value* result = builder.emit(op::Normalize{found.axes(), amount, center}, {found[x]});
      result = found[gamma] != nullptr ? builder.multiply(result, found[gamma]) : result;
      return found[beta] != nullptr ? builder.add(result, found[beta]) : result;
    };
  };
  const Pattern average = mean(x);
  const Pattern deviation = x - average;
  // Keras corrects the variance for what rounding left of the mean, and keeps it from going negative.
  const Pattern drift = mean(deviation);
  const Pattern second_moment = mean(deviation * deviation);
  const Pattern difference = (second_moment - drift * drift) | (mean(x * x) - average * average);
  const Pattern variance = second_moment | difference | relu(difference);
  // TensorFlow applies the statistics as it does those of a batch normalisation.
  const Pattern inverse = of(Function::rsqrt, variance + epsilon);
  const Pattern factor = inverse | (inverse * gamma);
  const Pattern offset = product_of(average, -1.0, factor);
  const Pattern distributed = x * factor + ((beta - average * factor) | (offset + beta) | offset);
  return {
      recognise("layer normalisation", x, scaled_by_spread(deviation, variance) | distributed,
                normalize(true)),
      recognise("RMS normalisation", x, scaled_by_spread(x, mean(x * x)), normalize(false)),
  };
}

}  // namespace

Rules recognition_rules() {
  return joined({activation_rules(), prelu_rules(), softmax_rules(), normalization_rules()});
}

}  // namespace strop::passes
