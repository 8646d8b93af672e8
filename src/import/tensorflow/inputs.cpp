#include "import/tensorflow/inputs.h"

#include <fmt/core.h>

namespace strop::tensorflow {
namespace {

/// The entry for a tensor, under either spelling of its name.
template <class T>
const T* find_entry(const std::map<std::string, T>& entries, const std::string& tensor) {
  auto found = entries.find(tensor);
  found = found != entries.end() ? found : entries.find(tensor + ":0");
  return found != entries.end() ? &found->second : nullptr;
}

}  // namespace

Dims declared_dims(std::string_view input, const Shape& sizes, const Dim& batch) {
  Dims dims;
  for (const std::int64_t size : sizes) {
    if (size >= 0) {
      dims.emplace_back(size);
    } else if (dims.empty() && sizes.size() > 1) {
      dims.push_back(batch);
    } else {
      dims.push_back(Dim::size_symbol(fmt::format("{}[{}]", input, dims.size())));
    }
  }
  return dims;
}

const Dims* requested_shape(const ImportRequest& request, const std::string& tensor) {
  return find_entry(request.shapes, tensor);
}

Value* add_input(Builder& builder, const Declaration& input, const ImportRequest& request) {
  if (const Tensor* value = find_entry(request.values, input.name)) {
    builder.graph().add_input(input.name, {input.dtype, to_dims(value->shape())});
    return builder.constant(*value);
  }
  if (!input.shape) {
    throw NeedsShapes();
  }
  return builder.graph().add_input(input.name, {input.dtype, *input.shape});
}

}  // namespace strop::tensorflow
