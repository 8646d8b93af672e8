#pragma once

// What --input reads.

#include <cstddef>
#include <optional>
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

}  // namespace strop::cli
