#pragma once

#include <string>

#include "plan/backend.h"

namespace strop {

/// A fixed-shape node as reports show it. Its producers are left for the plan to fill in.
Layer describe(const Node& node, std::string tactic);

/// Whether a fixed-shape node gives any element. One that gives none is no layer.
bool has_results(const Node& node);

/// All that the time of a fixed-shape node depends on, as text: the operator, its epilogue and the types.
std::string signature_of(const Node& node);

}  // namespace strop
