#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "media/picture.h"
#include "media/recipe.h"
#include "strop/engine.h"

namespace strop {

/// Where an input keeps the parts of its pictures.
struct PictureLayout {
  int rank = 4;
  std::int64_t batch = 1;
  std::int64_t channels = 3;
  bool channels_first = true;
  /// May have kAnySize.
  Extent extent;
};

/// Nothing unless the input is [batch x] channels x height x width or [batch x] height x width x channels
/// with 1 or 3 channels, or grey [batch x] height x width. An open batch size is 1.
std::optional<PictureLayout> picture_layout(const TensorInfo& input);

/// Turns pictures into the values of one input. Threads may share it.
class Preprocessor {
 public:
  /// Fails unless the input takes pictures, and the recipe suits it. Only an input of 8-bit integers has
  /// values that go without saying: it takes the levels as they are.
  Preprocessor(const TensorInfo& input, const Recipe& recipe);

  /// With the model's size, and the values that went without saying.
  const Recipe& recipe() const { return recipe_; }

  std::int64_t batch() const { return layout_.batch; }

  /// Decodes no more of a file than `fit` needs.
  Picture read(const std::filesystem::path& path) const;

  /// The upright pixels that the model gets: uint8, height x width x channels, not yet reordered or
  /// normalised. Where neither the model nor the recipe gives a size, the picture keeps its own.
  Tensor fit(const Picture& picture) const;

  /// The input, from at most `batch` results of `fit` that have one size. They repeat to fill the batch.
  Tensor gather(std::span<const Tensor> fitted) const;

  Tensor prepare(const Picture& picture) const;

 private:
  Extent kept_size(Extent picture) const;
  Extent resized_size(Extent picture) const;

  PictureLayout layout_;
  Recipe recipe_;
  /// Of the input's type, channels x 256: what each level becomes.
  Tensor values_;
};

}  // namespace strop
