#pragma once

// Stand-ins for the inputs that nobody gave.

#include <optional>
#include <vector>

#include "strop/engine.h"

namespace strop {

/// The same every time: noise for floats and bytes, and otherwise ones, which are valid as indices, lengths
/// and masks. An open first size is 1; other open sizes need a range.
Tensor made_up_input(const TensorInfo& input);

/// All the engine's inputs: those that are given, and stand-ins for the others. An open size takes the value
/// that its name has in another input.
std::vector<Tensor> made_up_inputs(const Engine& engine, std::vector<std::optional<Tensor>> given = {});

}  // namespace strop
