#pragma once

// Samples and comparisons for Python.

#include <nanobind/nanobind.h>

#include <filesystem>
#include <optional>
#include <string>

#include "arrays.h"
#include "strop/engine.h"

namespace strop::python {

/// Takes the GIL to read each dict of arrays from the iterator, which outlives the result. An array under
/// the empty name is the model's only input.
SampleSource sample_source(nb::handle iterator);

/// The JSON of a comparison. `against` is text for `find_reference`, or a dict of arrays; `other`, if there
/// is one, replaces it. `inputs` is an iterator over dicts of arrays, the path of samples, or None.
std::string compare_engine(const Engine& engine, const std::filesystem::path& model, const Options& options,
                           nb::handle against, const Engine* other, nb::handle inputs);

}  // namespace strop::python
