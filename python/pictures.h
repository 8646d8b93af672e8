#pragma once

// Recipes, labels and classification for Python. A picture is a path, or uint8 pixels such as Pillow's.

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <string>

#include "arrays.h"
#include "strop/engine.h"

namespace strop::python {

/// Adds `expand_recipe`, `read_labels` and `labels_as_metadata`, with which `load` makes its metadata.
void bind_metadata(nb::module_& module);

/// Without a name, for the first input that has a picture's shape.
nb::object preprocess(const Engine& engine, nb::handle picture, const std::optional<std::string>& input);

nb::list classify(const Engine& engine, nb::handle picture, std::int64_t top_k, double threshold);

}  // namespace strop::python
