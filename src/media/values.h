#pragma once

// Inputs that come with no type or shape of their own, and so take the model's. One open size is inferred.

#include <optional>
#include <string_view>

#include "base/file.h"
#include "strop/engine.h"

namespace strop {

/// The elements as they lie in memory.
Tensor from_raw_bytes(const Bytes& bytes, const TensorInfo& input);

/// Reads "30.5", "1,2,3" or "true". Nothing if the text is no such list; fails if it does not fit the input.
std::optional<Tensor> from_numbers(std::string_view text, const TensorInfo& input);

}  // namespace strop
