#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "graph/builder.h"

namespace strop::tflite {

struct DetectionOptions {
  std::int64_t class_count = 0;
  std::int64_t most_detections = 0;
  /// Suppresses boxes within each class. Otherwise each box competes with its best class alone, and a
  /// survivor is reported with its `classes_per_detection` best classes.
  bool by_class = false;
  std::int64_t most_per_class = 0;
  std::int64_t classes_per_detection = 1;
  float score_threshold = 0;
  float overlap_threshold = 0;
  std::array<float, 4> scales = {};  ///< the divisors of an encoding's y, x, height and width
};

/// The last stage of an SSD detector. Takes encodings [1, R, 4 or more], scores [1, R, classes], in which a
/// background class may come first, and anchors [R, 4] as y, x, height and width. Gives boxes [1, D, 4] as
/// y1 x1 y2 x2, classes [1, D], scores [1, D] and a count [1], best first, with zeros past the last
/// detection.
std::vector<Value*> detect(Builder& b, Value* encodings, Value* scores, Value* anchors,
                           const DetectionOptions& options);

}  // namespace strop::tflite
