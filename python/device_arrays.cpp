#include "device_arrays.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "base/convert.h"
#include "base/error.h"
#include "calls.h"
#include "dlpack.h"
#include "interrupts.h"

namespace strop::python {
namespace {

using AnyArray = nb::ndarray<nb::ro>;

/// DLPack's numbers for two streams. It has no 0.
constexpr std::intptr_t kDefaultStream = 1;
constexpr std::intptr_t kNoOrdering = -1;

/// A result of Context.enqueue, which its stream may still be writing.
struct DeviceArray {
  Tensor tensor;
  const Accelerator* accelerator;
  std::uintptr_t stream;
};

Stream as_stream(std::uintptr_t handle) {
  return reinterpret_cast<Stream>(handle);  // NOLINT(performance-no-int-to-ptr): how Python passes one
}

std::intptr_t dlpack_number(std::uintptr_t stream) {
  return stream == 0 ? kDefaultStream : static_cast<std::intptr_t>(stream);
}

bool is_dense(const AnyArray& array, const Shape& shape) {
  const Strides dense = dense_strides(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && array.stride(axis) != dense[axis]) {
      return array.size() == 0;
    }
  }
  return true;
}

/// A tensor over the object's memory, which it keeps alive. The object's earlier work comes before the
/// stream's.
Tensor borrow_from_device(nb::handle object, const TensorInfo& port, int gpu, std::uintptr_t stream) {
  const nb::tuple here = nb::make_tuple(nb::device::cuda::value, gpu);
  require(nb::hasattr(object, "__dlpack_device__") && here.equal(object.attr("__dlpack_device__")()),
          "'{}' is not a DLPack array on GPU {}; `run` takes arrays on the host", port.name, gpu);
  const auto array = std::make_shared<const AnyArray>(
      nb::cast<AnyArray>(object.attr("__dlpack__")(nb::arg("stream") = dlpack_number(stream))));
  Shape shape(array->shape_ptr(), array->shape_ptr() + array->ndim());
  require(array->dtype() == dlpack_type(port.dtype), "'{}' must be {}", port.name, name_of(port.dtype));
  require(is_dense(*array, shape), "'{}' must be contiguous", port.name);
  return {port.dtype, std::move(shape), const_cast<void*>(array->data()), array};
}

nb::object export_array(const DeviceArray& self, std::optional<std::intptr_t> stream,
                        const nb::kwargs& /*rest*/) {
  const std::intptr_t reader = stream.value_or(kDefaultStream);
  if (reader != kNoOrdering && reader != dlpack_number(self.stream)) {
    const nb::gil_scoped_release release;
    self.accelerator->wait(as_stream(self.stream));
  }
  const Tensor& tensor = self.tensor;
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::cast(nb::ndarray<>(tensor.data(), shape.size(), shape.data(), owner_of(tensor), nullptr,
                                dlpack_type(tensor.dtype()), nb::device::cuda::value,
                                self.accelerator->ordinal()));
}

}  // namespace

void bind_device_array(nb::module_& module) {
  nb::class_<DeviceArray>(module, "DeviceArray", "A result on the GPU, for `torch.from_dlpack` and the like.")
      .def_prop_ro("shape", [](const DeviceArray& self) { return nb::tuple(nb::cast(self.tensor.shape())); })
      .def_prop_ro("dtype", [](const DeviceArray& self) { return to_numpy_dtype(self.tensor.dtype()); })
      .def("__dlpack__", export_array, nb::kw_only(), nb::arg("stream") = nb::none(), nb::arg("rest"))
      .def("__dlpack_device__", [](const DeviceArray& self) {
        return nb::make_tuple(nb::device::cuda::value, self.accelerator->ordinal());
      });
}

nb::object enqueue(Context& context, const Network& network, nb::handle inputs, nb::handle outputs,
                   std::uintptr_t stream) {
  const Accelerator& accelerator = network.accelerator();
  const Ports& ports = network.ports();
  NamedTensors named;
  for (const nb::handle key : inputs) {
    const std::string name = text_of(key);
    named[name] =
        borrow_from_device(inputs[key], ports.inputs[ports.input_index(name)], accelerator.ordinal(), stream);
  }
  const std::vector<Tensor> arguments = ports.arrange(named);
  std::vector<Tensor> results;
  if (!outputs.is_none()) {
    for (const TensorInfo& port : ports.outputs) {
      results.push_back(borrow_from_device(outputs[to_str(port.name)], port, accelerator.ordinal(), stream));
    }
    const InterruptibleWork work;
    context.enqueue(arguments, results, as_stream(stream));
  } else {
    const InterruptibleWork work;
    results = context.enqueue(arguments, as_stream(stream));
  }
  nb::dict dict;
  for (std::size_t index = 0; index < results.size(); ++index) {
    const nb::str name = to_str(ports.outputs[index].name);
    dict[name] = outputs.is_none() ? nb::cast(DeviceArray{results[index], &accelerator, stream})
                                   : nb::object(outputs[name]);
  }
  return dict;
}

}  // namespace strop::python
