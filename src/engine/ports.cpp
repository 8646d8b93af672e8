#include "engine/ports.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace strop {
namespace {

std::string sizes_text(const TensorInfo& info) {
  if (!info.shape) {
    return "of any shape";
  }
  if (info.range) {
    return fmt::format("from {} to {}", to_string(info.range->min), to_string(info.range->max));
  }
  const Shape& shape = *info.shape;
  if (std::ranges::count(shape, kAnySize) == 0) {
    return to_string(shape);
  }
  std::string text;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    text += axis == 0 ? "" : " x ";
    text += shape[axis] == kAnySize ? info.size_names[axis] : std::to_string(shape[axis]);
  }
  return text;
}

bool admits(const TensorInfo& info, const Shape& shape) {
  if (info.range) {
    return std::ranges::equal(info.range->min, shape, std::less_equal()) &&
           std::ranges::equal(shape, info.range->max, std::less_equal());
  }
  const auto fits = [](std::int64_t declared, std::int64_t size) {
    return declared == kAnySize || declared == size;
  };
  return !info.shape || std::ranges::equal(*info.shape, shape, fits);
}

}  // namespace

std::string to_string(const TensorInfo& info) {
  std::string text = fmt::format("{}: {} {}", info.name, name_of(info.dtype), sizes_text(info));
  if (info.scale != 0) {
    text += fmt::format(" (scale {}, zero point {})", info.scale, info.zero_point);
  }
  return text;
}

const std::string& Ports::own_name(const std::string& name) const {
  const auto alias = aliases.find(name);
  return alias == aliases.end() ? name : alias->second;
}

std::size_t Ports::input_index(const std::string& name) const {
  const auto found = std::ranges::find(inputs, own_name(name), &TensorInfo::name);
  if (found == inputs.end()) {
    refuse(fmt::format("there is no input '{}'", name));
  }
  return found - inputs.begin();
}

std::vector<Tensor> Ports::arrange(const NamedTensors& named) const {
  std::map<std::string_view, const Tensor*> given;
  for (const auto& [name, tensor] : named) {
    if (!given.emplace(own_name(name), &tensor).second) {
      refuse(fmt::format("input '{}' is given twice", own_name(name)));
    }
  }
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  const TensorInfo* missing = nullptr;
  for (const TensorInfo& input : inputs) {
    if (const auto entry = given.extract(input.name)) {
      tensors.push_back(*entry.mapped());
    } else if (missing == nullptr) {
      missing = &input;
    }
  }
  // A misspelt name is the likely reason for a missing one, so it is reported first.
  if (!given.empty()) {
    refuse(fmt::format("there is no input '{}'", given.begin()->first));
  }
  if (missing != nullptr) {
    refuse(fmt::format("input '{}' is missing", missing->name));
  }
  return tensors;
}

void Ports::check(std::span<const Tensor> tensors) const {
  if (tensors.size() != inputs.size()) {
    refuse(fmt::format("{} inputs are given, not {}", tensors.size(), inputs.size()));
  }
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const TensorInfo& input = inputs[index];
    if (tensors[index].dtype() != input.dtype) {
      refuse(fmt::format("input '{}' is {}, not {}", input.name, name_of(tensors[index].dtype()),
                         name_of(input.dtype)));
    }
    check_shape(index, tensors[index].shape());
  }
}

void Ports::check_shape(std::size_t index, const Shape& shape) const {
  if (!admits(inputs[index], shape)) {
    refuse(fmt::format("input '{}' cannot have the shape {}", inputs[index].name, to_string(shape)));
  }
}

void Ports::refuse(std::string_view fault) const {
  std::string list = inputs.empty() ? " no inputs" : "";
  for (const TensorInfo& input : inputs) {
    list += "\n  " + to_string(input);
  }
  fail("{}; the model takes{}", fault, list);
}

SampleStream in_order_of(const Ports& ports, SampleSource source) {
  return [&ports, source = std::move(source)]() -> std::optional<Sample> {
    const std::optional<NamedTensors> named = source();
    if (!named) {
      return std::nullopt;
    }
    if (named->size() == 1 && named->contains("")) {
      return Sample{named->at("")};
    }
    return with_context("a sample does not fit", [&] { return ports.arrange(*named); });
  };
}

TensorInfo describe_port(std::string name, DType dtype, const std::optional<Dims>& shape) {
  TensorInfo info{.name = std::move(name), .dtype = dtype};
  if (shape) {
    info.shape.emplace();
    for (const Dim& dim : *shape) {
      info.shape->push_back(dim.is_constant() ? dim.value() : kAnySize);
      info.size_names.push_back(dim.is_constant() ? "" : to_string(dim));
    }
  }
  return info;
}

Shape fixed_sizes(const ShapeRange& range) {
  require(std::ranges::equal(Shape(range.opt.size()), range.min, std::less_equal()) &&
              std::ranges::equal(range.min, range.opt, std::less_equal()) &&
              std::ranges::equal(range.opt, range.max, std::less_equal()),
          "a range needs three shapes of one rank with 0 <= min <= opt <= max, not {}, {} and {}",
          to_string(range.min), to_string(range.opt), to_string(range.max));
  Shape sizes = range.min;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (range.min[axis] != range.max[axis]) {
      sizes[axis] = kAnySize;
    }
  }
  return sizes;
}

}  // namespace strop
