// Activations that an attribute names, as in recurrent layers and ONNX Runtime's fused operators.

#include <algorithm>
#include <cctype>
#include <limits>

#include "import/common/arithmetic.h"
#include "import/onnx/layers.h"

namespace strop::onnx {
namespace {

struct NamedActivation {
  std::string_view name;
  Value* (*apply)(Builder& b, Value* x, double alpha, double beta);
  /// The defaults of the parameters that it takes.
  std::optional<float> alpha = std::nullopt;
  std::optional<float> beta = std::nullopt;
};

template <Function function>
Value* without_parameters(Builder& b, Value* x, double /*alpha*/, double /*beta*/) {
  return b.apply(function, x);
}

template <Value* (*composition)(Builder&, Value*)>
Value* without_parameters(Builder& b, Value* x, double /*alpha*/, double /*beta*/) {
  return composition(b, x);
}

template <Value* (*composition)(Builder&, Value*, double)>
Value* with_alpha(Builder& b, Value* x, double alpha, double /*beta*/) {
  return composition(b, x, alpha);
}

Value* affine(Builder& b, Value* x, double alpha, double beta) {
  return b.add(b.multiply(x, alpha), beta);
}

Value* clamped(Builder& b, Value* x, double low, double high) {
  return b.clamp(x, low, high);
}

Value* scaled_tanh(Builder& b, Value* x, double alpha, double beta) {
  return b.multiply(b.apply(Function::tanh, b.multiply(x, beta)), alpha);
}

constexpr NamedActivation kActivations[] = {
    {"Affine", affine, 1, 0},
    {"Clip", clamped, std::numeric_limits<float>::lowest(), std::numeric_limits<float>::max()},
    {"Elu", with_alpha<compose::elu>, 1},
    {"HardSigmoid", compose::hard_sigmoid, 0.2F, 0.5F},
    {"HardSwish", without_parameters<Function::hard_swish>},
    {"LeakyRelu", with_alpha<compose::leaky_relu>, 0.01F},
    {"Relu", without_parameters<compose::relu>},
    {"ScaledTanh", scaled_tanh, 1, 1},
    {"Sigmoid", without_parameters<Function::sigmoid>},
    {"Softplus", without_parameters<Function::softplus>},
    {"Softsign", without_parameters<compose::softsign>},
    {"Tanh", without_parameters<Function::tanh>},
    {"ThresholdedRelu", with_alpha<compose::thresholded_relu>, 1},
};

float take_parameter(std::span<const float>& given, std::optional<float> fallback) {
  if (!fallback || given.empty()) {
    return fallback.value_or(0);
  }
  const float parameter = given.front();
  given = given.subspan(1);
  return parameter;
}

}  // namespace

compose::Activation named_activation(std::string_view name, std::span<const float>& alphas,
                                     std::span<const float>& betas) {
  for (const NamedActivation& activation : kActivations) {
    if (same_but_for_case(activation.name, name)) {
      const float alpha = take_parameter(alphas, activation.alpha);
      const float beta = take_parameter(betas, activation.beta);
      return [&activation, alpha, beta](Builder& b, Value* x) { return activation.apply(b, x, alpha, beta); };
    }
  }
  fail("the activation '{}' is not supported", name);
}

Value* activate(Builder& b, Call& call, std::string_view name, std::string_view prefix, Value* x) {
  const auto listed = [&](std::string_view parameter) {
    const std::string attribute = fmt::format("{}{}", prefix, parameter);
    return call.has(attribute) ? std::vector{call.real(attribute, 0)} : std::vector<float>();
  };
  const std::vector<float> alpha = listed("alpha");
  const std::vector<float> beta = listed("beta");
  std::span<const float> alphas = alpha;
  std::span<const float> betas = beta;
  return named_activation(name, alphas, betas)(b, x);
}

bool same_but_for_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(
      a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

}  // namespace strop::onnx
