#include "graph/plugin_call.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "graph/c_tensor.h"

namespace strop {
namespace {

/// Gives each open size a negative number to stand for it. The numbers are large and far apart, so that the
/// arithmetic of a rule that takes them for sizes is unlikely to give anything that could be one.
class StandIns {
 public:
  bool empty() const { return open_.empty(); }

  std::vector<strop_tensor> describe(std::span<Value* const> values) {
    std::vector<strop_tensor> tensors;
    for (const Value* value : values) {
      Shape shape;
      for (const Dim& size : value->shape) {
        shape.push_back(size.is_constant() ? size.value() : number_of(size));
      }
      tensors.push_back(
          to_c_tensor(value->dtype, shape, value->constant ? value->constant->data() : nullptr));
    }
    return tensors;
  }

  Dim size_for(std::int64_t number) const {
    for (std::size_t index = 0; index < open_.size(); ++index) {
      if (number == number_at(index)) {
        return open_[index];
      }
    }
    if (!empty() && (number < 0 || number > kLargestSize)) {
      throw NeedsShapes();
    }
    return number;
  }

 private:
  static std::int64_t number_at(std::size_t index) {
    return -1'000'003 - 1'009 * static_cast<std::int64_t>(index);
  }

  std::int64_t number_of(const Dim& size) {
    const std::size_t index = std::ranges::find(open_, size) - open_.begin();
    if (index == open_.size()) {
      open_.push_back(size);
    }
    return number_at(index);
  }

  Dims open_;
};

std::vector<strop_tensor> to_c_tensors(std::span<const Tensor> tensors) {
  std::vector<strop_tensor> converted(tensors.size());
  std::ranges::transform(tensors, converted.begin(),
                         [](const Tensor& tensor) { return to_c_tensor(tensor); });
  return converted;
}

/// Null unless the list has all of an attribute's values.
template <class T>
const T* data_if_whole(const std::vector<T>& list, std::size_t count) {
  return list.size() == count ? list.data() : nullptr;
}

}  // namespace

std::vector<Type> plugin_results(const op::Custom& op, std::span<Value* const> inputs) {
  StandIns stand_ins;
  PluginCall call(op, stand_ins.describe(inputs));
  const char* const refusal = call.ask_shape_rule();
  if (refusal != nullptr && !stand_ins.empty()) {
    throw NeedsShapes();
  }
  call.require_success(refusal);

  std::vector<Type> results;
  for (const strop_tensor& output : std::span(call.tensors_).subspan(inputs.size())) {
    Type& type = results.emplace_back(Type{dtype_in(output)});
    for (const std::int64_t number : shape_in(output)) {
      type.shape.push_back(stand_ins.size_for(number));
    }
  }
  return results;
}

PluginCall::PluginCall(const op::Custom& op, std::span<Value* const> inputs)
    : PluginCall(op, StandIns().describe(inputs)) {
  confirm_results();
}

PluginCall::PluginCall(const op::Custom& op, std::span<const Tensor> inputs)
    : PluginCall(op, to_c_tensors(inputs)) {
  confirm_results();
}

PluginCall::PluginCall(op::Custom op, std::vector<strop_tensor> inputs)
    : op_(std::move(op)), input_count_(inputs.size()), tensors_(std::move(inputs)) {
  require(op_.code != nullptr,
          "the plug-in '{}' has no operator {}; give the one that the engine was built with", op_.plugin,
          op_.name);
  require(input_count_ <= kMostTensors && op_.code->output_count <= kMostTensors - input_count_,
          "a plug-in's node may have at most {} inputs and outputs", kMostTensors);
  strop_tensor output = tensors_.empty() ? strop_tensor() : tensors_.front();
  output.data = nullptr;
  tensors_.resize(input_count_ + op_.code->output_count, output);

  texts_.reserve(op_.attributes.size());
  for (const op::CustomAttribute& attribute : op_.attributes) {
    std::vector<strop_text>& texts = texts_.emplace_back();
    for (const std::string& text : attribute.texts) {
      texts.push_back({text.c_str(), text.size()});
    }
    const std::size_t count = std::max(attribute.reals.size(), texts.size());
    attributes_.push_back({attribute.name.c_str(), count, data_if_whole(attribute.integers, count),
                           data_if_whole(attribute.reals, count), data_if_whole(texts, count)});
  }
}

void PluginCall::run(std::span<std::byte* const> addresses) const {
  std::array<strop_tensor, kMostTensors> tensors;
  const strop_node node = node_at(addresses, tensors);
  require_success(op_.code->cpu(&node));
}

void PluginCall::enqueue(std::span<std::byte* const> addresses, Stream stream) const {
  std::array<strop_tensor, kMostTensors> tensors;
  const strop_node node = node_at(addresses, tensors);
  require_success(op_.code->cuda(&node, stream));
}

const char* PluginCall::ask_shape_rule() {
  strop_node node = node_of(tensors_);
  return op_.code->shapes != nullptr ? op_.code->shapes(&node) : nullptr;
}

/// The results come from open sizes or from an engine file, and a kernel must not be given a smaller buffer.
void PluginCall::confirm_results() {
  require_success(ask_shape_rule());
  require(op_.results.size() == op_.code->output_count, "{} has {} outputs, but the engine was built for {}",
          op_.name, op_.code->output_count, op_.results.size());
  for (std::size_t index = 0; index < op_.results.size(); ++index) {
    const strop_tensor& output = tensors_[input_count_ + index];
    const Type given = {dtype_in(output), to_dims(shape_in(output))};
    if (given != op_.results[index]) {
      fail(
          "the shape rule of {} now gives {}, and gave {} when the engine was built; the plug-in '{}' has "
          "changed, or computes with sizes that are open",
          op_.name, to_string(given), to_string(op_.results[index]), op_.plugin);
    }
  }
}

strop_node PluginCall::node_of(std::span<strop_tensor> tensors) const {
  return {.inputs = tensors.data(),
          .input_count = input_count_,
          .outputs = tensors.data() + input_count_,
          .output_count = op_.code->output_count,
          .attributes = attributes_.data(),
          .attribute_count = attributes_.size(),
          .user = op_.code->user};
}

strop_node PluginCall::node_at(std::span<std::byte* const> addresses, std::span<strop_tensor> tensors) const {
  for (std::size_t index = 0; index < tensors_.size(); ++index) {
    tensors[index] = tensors_[index];
    tensors[index].data = addresses[index];
  }
  return node_of(tensors);
}

void PluginCall::require_success(const char* message) const {
  if (message != nullptr) {
    fail("{} of the plug-in '{}': {}", op_.name, op_.plugin, message);
  }
}

}  // namespace strop
