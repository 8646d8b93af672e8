#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "calibrate/samples.h"
#include "graph/dim.h"
#include "strop/engine.h"

namespace strop {

/// What an engine takes and gives. Its errors list the inputs.
struct Ports {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Other spellings of the inputs' names, such as TensorFlow's "x:0" for "x".
  std::map<std::string, std::string> aliases;

  /// The name that an alias stands for; any other name as it is.
  const std::string& own_name(const std::string& name) const;

  std::size_t input_index(const std::string& name) const;

  /// The tensors in the order of the inputs, each of which must be there once.
  std::vector<Tensor> arrange(const NamedTensors& named) const;

  /// Fails unless the tensors have the inputs' types and shapes.
  void check(std::span<const Tensor> tensors) const;

  /// Fails unless an input can have this shape.
  void check_shape(std::size_t index, const Shape& shape) const;

  [[noreturn]] void refuse(std::string_view fault) const;
};

/// Arranges each sample as the inputs are. A tensor with no name is the only input. The ports outlive the
/// result.
SampleStream in_order_of(const Ports& ports, SampleSource source);

TensorInfo describe_port(std::string name, DType dtype, const std::optional<Dims>& shape);

/// The sizes that are the same throughout the range, and kAnySize for the others. Fails unless the three
/// shapes have one rank and are in order.
Shape fixed_sizes(const ShapeRange& range);

}  // namespace strop
