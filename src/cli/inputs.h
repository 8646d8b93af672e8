#pragma once

// What commands feed to a model.

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/arguments.h"
#include "media/sound/waveform.h"

namespace strop::cli {

/// An input whose values are the windows of a sound file.
struct RecordedInput {
  std::size_t index = 0;
  std::string path;

  WindowReader open(const Arguments& arguments, const Engine& engine) const;
};

struct Inputs {
  /// A recording gives its first window.
  std::vector<Tensor> tensors;
  std::string made_up;  ///< the names of those that were not given
  std::optional<RecordedInput> recording;
};

/// Says on standard error how each picture is prepared.
Inputs gather_inputs(const Arguments& arguments, const Engine& engine);

/// As `find_pictures`, with a warning for each folder that has pictures in other formats.
std::vector<std::filesystem::path> gather_pictures(std::span<const std::filesystem::path> places);

}  // namespace strop::cli
