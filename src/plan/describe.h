#pragma once

#include <string>

#include "plan/backend.h"

namespace strop {

/// A fixed-shape node as reports show it. Its producers are left for the plan to fill in.
Layer describe(const Node& node, std::string tactic);

/// All that the time of a fixed-shape node depends on, as text: the operator, its epilogue and the types.
std::string signature_of(const Node& node);

}  // namespace strop
