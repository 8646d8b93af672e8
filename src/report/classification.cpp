#include "report/classification.h"

#include <fmt/core.h>

#include "classify/scores.h"
#include "media/labels.h"
#include "report/json_text.h"
#include "report/table.h"

namespace strop {
namespace {

Json picture_object(const Classification& picture) {
  Json object = {{"file", picture.path.string()}};
  if (!picture.error.empty()) {
    object["error"] = picture.error;
    return object;
  }
  Json& predictions = object["predictions"] = Json::array();
  for (const Prediction& prediction : picture.predictions) {
    predictions.push_back({{"class", prediction.index},
                           {"label", prediction.label.empty() ? Json() : Json(prediction.label)},
                           {"probability", prediction.probability}});
  }
  return object;
}

}  // namespace

std::string format_classification(const Classification& classification) {
  std::string text = printable(classification.path) + '\n';
  for (const Prediction& prediction : classification.predictions) {
    text += fmt::format("  {:6.2f}%  {:>4}{}{}\n", 100 * prediction.probability, prediction.index,
                        prediction.label.empty() ? "" : "  ", printable(prediction.label));
  }
  return classification.predictions.empty() ? text + "  no class reaches the threshold\n" : text;
}

std::string to_json(const std::string& model, const Recipe& recipe,
                    std::span<const Classification> pictures) {
  Json list = Json::array();
  for (const Classification& picture : pictures) {
    list.push_back(picture_object(picture));
  }
  return text_of({{"model", model}, {"preprocessing", options_of(recipe)}, {"pictures", std::move(list)}});
}

std::string format_metadata(const Metadata& metadata) {
  std::string text;
  if (const Recipe recipe = parse_recipe(metadata); recipe != Recipe()) {
    text += fmt::format("Preprocessing: {}\n", to_string(recipe));
  }
  if (const std::vector<std::string> labels = stored_labels(metadata); !labels.empty()) {
    text += fmt::format("Labels: {}, from '{}' to '{}'\n", labels.size(), printable(labels.front()),
                        printable(labels.back()));
  }
  if (const auto scores = metadata.find(kScoresEntry); scores != metadata.end()) {
    text += fmt::format("Scores: {}\n", printable(scores->second));
  }
  if (const auto rate = metadata.find(kSampleRateEntry); rate != metadata.end()) {
    text += fmt::format("Sample rate: {} Hz\n", printable(rate->second));
  }
  return text;
}

}  // namespace strop
