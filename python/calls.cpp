#include "calls.h"

#include <fmt/core.h>

#include <utility>

#include "dlpack.h"

namespace strop::python {
namespace {

std::vector<nb::str> names_of(const std::vector<TensorInfo>& ports) {
  std::vector<nb::str> names;
  names.reserve(ports.size());
  for (const TensorInfo& port : ports) {
    names.push_back(to_str(port.name));
  }
  return names;
}

}  // namespace

std::string text_of(nb::handle object) {
  return nb::str(object).c_str();
}

nb::str to_str(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

CallAdapter::CallAdapter(const Ports& ports)
    : ports_(&ports), input_names_(names_of(ports.inputs)), output_names_(names_of(ports.outputs)) {}

CallAdapter::Arguments CallAdapter::gather(nb::handle feeds) const {
  Arguments arguments;
  if (gather_exact_names(feeds, arguments)) {
    return arguments;
  }
  if (!nb::hasattr(feeds, "items")) {
    ports_->refuse(fmt::format("run takes a dict of names and arrays, not {}", nb::inst_name(feeds).c_str()));
  }
  NamedTensors named;
  for (const nb::handle key : feeds) {
    const std::string name = text_of(key);
    const nb::object value = feeds[key];
    named[name] = borrow_input(ports_->input_index(name), value, arguments);
  }
  arguments.tensors = ports_->arrange(named);
  return arguments;
}

/// The usual case, which makes no strings.
bool CallAdapter::gather_exact_names(nb::handle feeds, Arguments& arguments) const {
  if (!PyDict_Check(feeds.ptr()) || PyDict_Size(feeds.ptr()) != std::ssize(input_names_)) {
    return false;
  }
  arguments.arrays.reserve(input_names_.size());
  arguments.tensors.reserve(input_names_.size());
  for (std::size_t index = 0; index < input_names_.size(); ++index) {
    const nb::object value = nb::borrow(PyDict_GetItem(feeds.ptr(), input_names_[index].ptr()));
    if (!value.is_valid()) {
      return false;
    }
    arguments.tensors.push_back(borrow_input(index, value, arguments));
  }
  return true;
}

Tensor CallAdapter::borrow_input(std::size_t index, nb::handle object, Arguments& arguments) const {
  const TensorInfo& input = ports_->inputs[index];
  if (std::optional<Tensor> shared =
          is_numpy_array(object) ? std::nullopt : borrow_from_host(object, input.dtype)) {
    return std::move(*shared);
  }
  const nb::object& array = arguments.arrays.emplace_back(to_dense_array(object, input.dtype));
  std::optional<Tensor> tensor = borrow_tensor(array);
  if (!tensor) {
    ports_->refuse(fmt::format("input '{}' is {}, not {}", input.name, text_of(array.attr("dtype")),
                               name_of(input.dtype)));
  }
  return std::move(*tensor);
}

nb::dict CallAdapter::to_dict(std::vector<Tensor> results) const {
  nb::dict dict;
  for (std::size_t index = 0; index < results.size(); ++index) {
    dict[output_names_[index]] = to_array(std::move(results[index]));
  }
  return dict;
}

}  // namespace strop::python
