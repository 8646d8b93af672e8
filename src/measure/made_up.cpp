#include "measure/made_up.h"

#include <algorithm>
#include <map>
#include <random>
#include <string_view>

#include "base/convert.h"
#include "base/error.h"

namespace strop {
namespace {

using NamedSizes = std::map<std::string_view, std::int64_t>;

/// Its sizes may still be open.
Shape usual_shape(const TensorInfo& input) {
  Shape shape = input.range ? input.range->opt : input.shape.value_or(Shape());
  if (shape.size() > 1 && shape.front() == kAnySize) {
    shape.front() = 1;
  }
  return shape;
}

/// The first value of a name stands.
void add_sizes(const TensorInfo& input, const Shape& shape, NamedSizes& sizes) {
  for (std::size_t axis = 0; axis < std::min(shape.size(), input.size_names.size()); ++axis) {
    if (!input.size_names[axis].empty() && shape[axis] != kAnySize) {
      sizes.try_emplace(input.size_names[axis], shape[axis]);
    }
  }
}

Tensor make_up(const TensorInfo& input, const NamedSizes& sizes) {
  Shape shape = usual_shape(input);
  for (std::size_t axis = 0; !input.range && axis < std::min(shape.size(), input.size_names.size()); ++axis) {
    if (const auto named = sizes.find(input.size_names[axis]); named != sizes.end()) {
      shape[axis] = named->second;
    }
  }
  require((input.shape || input.range) && std::ranges::count(shape, kAnySize) == 0,
          "cannot make up values for '{}', whose shape is open; give it with --shape {}=SIZExSIZE..., or "
          "give the input's values",
          to_string(input), input.name);

  const Tensor numbers(DType::f32, shape);
  const std::span<float> values = numbers.values<float>();
  if (is_float(input.dtype) || input.dtype == DType::u8 || input.dtype == DType::i8) {
    std::minstd_rand generator;
    std::uniform_real_distribution<float> noise(0, is_float(input.dtype) ? 1 : 128);
    std::ranges::generate(values, [&] { return noise(generator); });
  } else {
    std::ranges::fill(values, 1.0F);
  }
  return convert(numbers, input.dtype);
}

}  // namespace

Tensor made_up_input(const TensorInfo& input) {
  return make_up(input, {});
}

std::vector<Tensor> made_up_inputs(const Engine& engine, std::vector<std::optional<Tensor>> given) {
  const std::vector<TensorInfo>& ports = engine.inputs();
  given.resize(ports.size());
  NamedSizes sizes;
  for (std::size_t index = 0; index < ports.size(); ++index) {
    if (const std::optional<Tensor>& tensor = given[index]) {
      add_sizes(ports[index], tensor->shape(), sizes);
    }
  }
  for (const TensorInfo& port : ports) {
    add_sizes(port, usual_shape(port), sizes);
  }
  std::vector<Tensor> inputs;
  inputs.reserve(ports.size());
  for (const std::optional<Tensor>& tensor : given) {
    inputs.push_back(tensor ? *tensor : make_up(ports[inputs.size()], sizes));
  }
  return inputs;
}

}  // namespace strop
