#pragma once

// How a picture becomes a model's input. The command line, Python and engine files all spell a recipe as
// named options in text, such as "mean" and "0.485,0.456,0.406", so that one parser serves them all.

#include <array>
#include <optional>
#include <span>
#include <string>

#include "media/resize.h"
#include "strop/engine.h"

namespace strop {

/// The entry of an engine's metadata that is the whole recipe for sound: the rate that the model expects.
inline constexpr const char* kSampleRateEntry = "sample-rate";

/// A pixel's level from 0 to 255 becomes (level * scale - mean) / deviation.
struct Normalization {
  double scale = 1;
  /// In the order of the model's channels.
  std::array<double, 3> mean = {0, 0, 0};
  std::array<double, 3> deviation = {1, 1, 1};

  bool operator==(const Normalization&) const = default;
};

struct Recipe {
  /// For a model that leaves it open.
  std::optional<Extent> size;
  /// The picture keeps its proportions, and the input takes this share of its tighter side from the middle.
  /// Without it, the whole picture is squashed.
  std::optional<double> crop;
  Filter filter = Filter::bilinear;
  bool blue_first = false;
  /// Nothing where no option says what values the model expects.
  std::optional<Normalization> normalization;

  bool operator==(const Recipe&) const = default;
};

struct RecipeOption {
  const char* name;
  const char* form;
  const char* help;
};

/// "recipe", which names one, and then the options that change a part of it.
std::span<const RecipeOption> recipe_options();

/// The options with "recipe" replaced by all that it stands for, so that an engine file depends on no name,
/// and a new recipe overrides every part of a stored one. Fails on an unknown option or a malformed value.
Metadata expand_recipe(Metadata options);

/// Reads expanded options, and ignores other entries.
Recipe parse_recipe(const Metadata& metadata);

/// The inverse of `parse_recipe`.
Metadata options_of(const Recipe& recipe);

/// As the command line's options, after the name if it has one.
std::string to_string(const Recipe& recipe);

/// The named recipes, each on a new line.
std::string list_recipes();

}  // namespace strop
