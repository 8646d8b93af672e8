#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "media/preprocessor.h"
#include "strop/engine.h"

namespace strop {

struct Prediction {
  std::int64_t index = 0;
  std::string label;  ///< empty where the engine has none
  float probability = 0;
};

/// Which classes are reported.
struct Cutoff {
  /// 0 is no limit.
  std::int64_t top_k = 5;
  double threshold = 0;
};

/// What became of one file.
struct Classification {
  std::filesystem::path path;
  std::vector<Prediction> predictions;
  /// Why the file could not be read, if it could not.
  std::string error;
};

/// An engine that takes a picture and scores classes, with the recipe and the labels in its metadata. Threads
/// may share it.
class Classifier {
 public:
  /// Fails unless the engine has one input and one output, which suit the recipe and the labels.
  explicit Classifier(const Engine& engine);

  /// With another recipe than the engine's.
  Classifier(const Engine& engine, const Recipe& recipe);

  const Preprocessor& preprocessor() const { return preprocessor_; }

  /// A probability for each class, from the engine's result for the picture at this place of its batch.
  std::vector<float> probabilities(const Tensor& result, std::int64_t place) const;

  /// The likeliest first, and of equals the one with the lower index.
  std::vector<Prediction> rank(std::span<const float> probabilities, Cutoff cutoff) const;

  std::vector<Prediction> classify(const Picture& picture, Cutoff cutoff) const;

  /// Each of `workers` threads, the caller's among them, decodes and runs its own pictures. `report` gets
  /// them in order, one call at a time, as soon as they are ready.
  void classify(std::span<const std::filesystem::path> paths, Cutoff cutoff, int workers,
                const std::function<void(const Classification&)>& report) const;

 private:
  /// At most a batch of them.
  std::vector<Classification> classify_batch(std::span<const std::filesystem::path> paths,
                                             Cutoff cutoff) const;

  Engine engine_;
  Preprocessor preprocessor_;
  std::vector<std::string> labels_;
  /// Nothing where only the values can tell.
  std::optional<bool> gives_logits_;
};

/// Fails unless the labels and the recipe in an engine's metadata suit it, so that a fault shows when the
/// engine is built rather than where it is used.
void check_metadata(const Engine& engine);

}  // namespace strop
