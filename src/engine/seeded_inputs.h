#pragma once

// Inputs that the guard makes up where the user gives none. They are the same on every build.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "calibrate/samples.h"
#include "graph/graph.h"

namespace strop {

/// How the floats of a sample are spread.
enum class Spread : std::uint8_t { normal, unit, signed_unit, levels };

/// Such as "0 to 255".
std::string_view name_of(Spread spread);

/// Sets of shapes for the graph's inputs, the likeliest to be valid first. Sizes that `known` leaves open
/// are guessed.
std::vector<std::vector<Shape>> shapes_to_try(const Graph& graph, const Bindings& known);

/// Noise for floats and bytes, rows of the table for indices into one, and otherwise ones, which are valid as
/// lengths and masks. A few floats are parameters rather than a signal, and stay near 1 at any spread.
Sample seeded_sample(const Graph& graph, std::span<const Shape> shapes, Spread spread, int seed);

/// The result of the first layer with weights that a float signal reaches; null if there is none.
const Value* first_response(const Graph& graph);

/// The sample with each float moved up or down by this share of itself.
Sample nudged(const Sample& sample, double share);

}  // namespace strop
