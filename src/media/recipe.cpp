#include "media/recipe.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace strop {
namespace {

constexpr std::array<RecipeOption, 8> kRecipeOptions = {{
    {"recipe", "NAME", "Prepare pictures as imagenet, inception, caffe, unit or raw does"},
    {"size", "HxW", "Resize to this, where the model leaves it open"},
    {"crop", "SHARE|none", "Keep this share of the tighter side, or squash the whole picture"},
    {"filter", "NAME", "Resize by bilinear, bicubic, lanczos, nearest or floor"},
    {"channels", "rgb|bgr", "Give the model the colours in this order"},
    {"scale", "X", "Multiply levels from 0 to 255 by this, such as 1/255"},
    {"mean", "X[,Y,Z]", "Then subtract this"},
    {"std", "X[,Y,Z]", "Then divide by this"},
}};

constexpr std::array<std::string_view, 5> kFilterNames = {"bilinear", "bicubic", "lanczos", "nearest",
                                                          "floor"};

struct NamedRecipe {
  std::string_view name;
  std::string_view summary;
  Recipe recipe;
};

constexpr std::array<NamedRecipe, 5> kNamedRecipes = {{
    {"imagenet",
     "the middle of the picture, less ImageNet's mean and over its deviation (torchvision, timm)",
     {.crop = 0.875,
      .normalization = Normalization{1.0 / 255, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}}},
    {"inception",
     "from -1 to 1 (TensorFlow's Inception and MobileNet, ViT)",
     {.normalization = Normalization{1.0 / 255, {0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}}}},
    {"caffe",
     "blue first, from 0 to 255 less ImageNet's mean (Caffe, Keras's ResNet50 and VGG)",
     {.blue_first = true, .normalization = Normalization{1, {103.939, 116.779, 123.68}}}},
    {"unit", "from 0 to 1", {.normalization = Normalization{1.0 / 255}}},
    {"raw", "from 0 to 255, for a model that normalises its own input", {.normalization = Normalization{}}},
}};

/// Takes a fraction too.
std::optional<double> parse_real(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '/');
  const std::optional<double> dividend = number_in<double>(trim(parts.front()));
  const std::optional<double> divisor = parts.size() == 2 ? number_in<double>(trim(parts.back())) : 1.0;
  if (parts.size() > 2 || !dividend || !divisor || !std::isfinite(*dividend / *divisor)) {
    return std::nullopt;
  }
  return *dividend / *divisor;
}

std::array<double, 3> parse_per_channel(std::string_view name, std::string_view text) {
  const std::vector<std::string_view> parts = split(text, ',');
  std::array<double, 3> numbers = {};
  for (std::size_t channel = 0; channel < numbers.size(); ++channel) {
    const std::optional<double> number = parse_real(parts[channel % parts.size()]);
    require(number && (parts.size() == 1 || parts.size() == 3),
            "{} takes one number, or three with commas between them, not '{}'", name, text);
    numbers[channel] = *number;
  }
  return numbers;
}

Extent parse_extent(std::string_view text) {
  constexpr std::int64_t kLongestSide = 1 << 14;
  const std::vector<std::string_view> parts = split(text, 'x');
  const Extent extent = {number_in<std::int64_t>(parts.front()).value_or(0),
                         number_in<std::int64_t>(parts.back()).value_or(0)};
  const auto [shorter, longer] = std::minmax(extent.height, extent.width);
  require(parts.size() <= 2 && shorter > 0 && longer <= kLongestSide,
          "size takes HEIGHTxWIDTH, or one number for both, from 1 to {}, not '{}'", kLongestSide, text);
  return extent;
}

std::optional<double> parse_crop(std::string_view text) {
  const std::optional<double> share = parse_real(text);
  require(text == "none" || (share && *share >= 0.01 && *share <= 1),
          "crop takes a share from 0.01 to 1, such as 0.875 or 224/256, or none, not '{}'", text);
  return share;
}

Filter parse_filter(std::string_view text) {
  const auto* const name = std::ranges::find(kFilterNames, text);
  require(name != kFilterNames.end(), "filter takes bilinear, bicubic, lanczos, nearest or floor, not '{}'",
          text);
  return static_cast<Filter>(name - kFilterNames.begin());
}

void apply_option(Recipe& recipe, std::string_view name, std::string_view text) {
  const auto normalization = [&]() -> Normalization& {
    return recipe.normalization ? *recipe.normalization : recipe.normalization.emplace();
  };
  if (name == "size") {
    recipe.size = parse_extent(text);
  } else if (name == "crop") {
    recipe.crop = parse_crop(text);
  } else if (name == "filter") {
    recipe.filter = parse_filter(text);
  } else if (name == "channels") {
    require(text == "rgb" || text == "bgr", "channels takes rgb or bgr, not '{}'", text);
    recipe.blue_first = text == "bgr";
  } else if (name == "scale") {
    normalization().scale = parse_real(text).value_or(0);
    require(normalization().scale != 0, "scale takes a number other than 0, such as 1/255, not '{}'", text);
  } else if (name == "mean") {
    normalization().mean = parse_per_channel(name, text);
  } else if (name == "std") {
    normalization().deviation = parse_per_channel(name, text);
    require(std::ranges::count(normalization().deviation, 0) == 0, "std cannot be 0");
  }
}

std::string per_channel_text(const std::array<double, 3>& numbers) {
  const bool all_same = numbers[0] == numbers[1] && numbers[0] == numbers[2];
  return all_same ? fmt::format("{}", numbers[0])
                  : fmt::format("{},{},{}", numbers[0], numbers[1], numbers[2]);
}

}  // namespace

std::span<const RecipeOption> recipe_options() {
  return kRecipeOptions;
}

Metadata options_of(const Recipe& recipe) {
  Metadata options = {{"crop", recipe.crop ? fmt::format("{}", *recipe.crop) : "none"},
                      {"filter", std::string(kFilterNames[static_cast<int>(recipe.filter)])},
                      {"channels", recipe.blue_first ? "bgr" : "rgb"}};
  if (recipe.size) {
    options["size"] = fmt::format("{}x{}", recipe.size->height, recipe.size->width);
  }
  if (const std::optional<Normalization>& values = recipe.normalization) {
    options["scale"] = values->scale == 1.0 / 255 ? "1/255" : fmt::format("{}", values->scale);
    options["mean"] = per_channel_text(values->mean);
    options["std"] = per_channel_text(values->deviation);
  }
  return options;
}

Metadata expand_recipe(Metadata options) {
  for (const auto& option : options) {
    require(std::ranges::count(kRecipeOptions, option.first, &RecipeOption::name) > 0,
            "a recipe has no option '{}'; it has recipe, size, crop, filter, channels, scale, mean and std",
            option.first);
  }
  if (const auto name = options.extract("recipe")) {
    const auto* const named = std::ranges::find(kNamedRecipes, name.mapped(), &NamedRecipe::name);
    require(named != kNamedRecipes.end(), "there is no recipe '{}'; there are{}", name.mapped(),
            list_recipes());
    options.merge(options_of(named->recipe));
  }
  parse_recipe(options);
  return options;
}

Recipe parse_recipe(const Metadata& metadata) {
  Recipe recipe;
  for (const auto& [name, text] : metadata) {
    apply_option(recipe, name, text);
  }
  return recipe;
}

std::string to_string(const Recipe& recipe) {
  const Metadata options = options_of(recipe);
  std::string text;
  for (const RecipeOption& option : kRecipeOptions) {
    if (const auto found = options.find(option.name); found != options.end()) {
      text += fmt::format("{}--{} {}", text.empty() ? "" : " ", option.name, found->second);
    }
  }
  Recipe at_any_size = recipe;
  at_any_size.size.reset();
  const auto* const named = std::ranges::find(kNamedRecipes, at_any_size, &NamedRecipe::recipe);
  return named == kNamedRecipes.end() ? text : fmt::format("{} ({})", named->name, text);
}

std::string list_recipes() {
  std::string text;
  for (const NamedRecipe& named : kNamedRecipes) {
    text += fmt::format("\n  {:<11}{}", named.name, named.summary);
  }
  return text;
}

}  // namespace strop
