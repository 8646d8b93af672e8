#pragma once

// Reports for a terminal. Each is whole lines.

#include <span>
#include <string>

#include "engine/cache.h"
#include "plan/backend.h"
#include "strop/engine.h"

namespace strop {

/// Not a line but a cell, cut short, since one loop or one formula would otherwise widen a whole table.
std::string format_shapes(const std::vector<Type>& types);

/// Where the engine came from, what it runs on, its inputs and outputs, and what the guard did.
std::string format_summary(const Engine& engine);

/// A row for each layer, and their totals.
std::string format_layers(std::span<const Layer> layers);

/// The type, shape and range of each result, and its first values.
std::string format_results(std::span<const TensorInfo> outputs, std::span<const Tensor> results);

std::string format_cache(const Cache& cache);

}  // namespace strop
