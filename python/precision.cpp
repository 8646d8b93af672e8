#include "precision.h"

#include <nanobind/stl/string.h>

#include "base/error.h"
#include "calls.h"
#include "interrupts.h"
#include "measure/benchmark.h"
#include "measure/made_up.h"
#include "report/precision.h"

namespace strop::python {
namespace {

NamedTensors copies_of(nb::handle arrays) {
  NamedTensors named;
  for (const nb::handle key : arrays) {
    const std::string name = text_of(key);
    const nb::object array = to_dense_array(arrays[key], DType::f32);
    const std::optional<Tensor> tensor = borrow_tensor(array);
    if (!tensor) {
      fail("{} is an array of {}, which no model takes; give arrays of numbers",
           name.empty() ? "a sample" : "'" + name + "'", text_of(array.attr("dtype")));
    }
    named[name] = tensor->clone();
  }
  return named;
}

}  // namespace

SampleSource sample_source(nb::handle iterator) {
  return [iterator]() -> std::optional<NamedTensors> {
    const nb::gil_scoped_acquire acquire;
    const nb::object next = nb::steal(PyIter_Next(iterator.ptr()));
    if (PyErr_Occurred() != nullptr) {
      throw nb::python_error();
    }
    return next.is_valid() ? std::optional(copies_of(next)) : std::nullopt;
  };
}

std::string compare_engine(const Engine& engine, const std::filesystem::path& model, const Options& options,
                           nb::handle against, const Engine* other, nb::handle inputs) {
  Reference reference;
  std::string sought;
  if (other != nullptr) {
    reference = reference_to(*other);
  } else if (nb::isinstance<nb::str>(against)) {
    sought = nb::cast<std::string>(against);
  } else {
    reference = {.description = "the given arrays", .results = copies_of(against)};
  }

  SampleStream samples;
  if (inputs.is_none()) {
    samples = only(made_up_inputs(engine));
  } else if (nb::isinstance<nb::str>(inputs)) {
    samples = open_samples(nb::cast<std::string>(inputs), engine.inputs(), engine.metadata());
  } else {
    samples = in_order_of(engine.network().ports(), sample_source(inputs));
  }

  const InterruptibleWork work;
  if (!sought.empty()) {
    reference = find_reference(sought, engine, model, options);
  }
  return to_json(compare(engine, reference, samples, options.tolerance));
}

}  // namespace strop::python
