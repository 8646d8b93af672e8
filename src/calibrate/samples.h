#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "strop/engine.h"

namespace strop {

/// A tensor for each input of a model, in their order.
using Sample = std::vector<Tensor>;

/// Gives the next sample, and nothing after the last.
using SampleStream = std::function<std::optional<Sample>()>;

/// The samples in a file, or in the files anywhere below a folder in order of name, read one at a time.
///
/// - Pictures suit a model of one input, and follow the recipe in `metadata`.
/// - A .npy file holds the one input; a .npz file holds each input under its name. An array may lack the
///   batch axis, or hold many samples along its first axis.
///
/// Other files in a folder, and hidden ones, are ignored. Fails if there is no sample, and later, naming
/// the file, on one that does not fit the inputs.
SampleStream open_samples(const std::filesystem::path& path, std::span<const TensorInfo> inputs,
                          const Metadata& metadata);

}  // namespace strop
