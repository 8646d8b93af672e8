#include "import/tflite/detection.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "import/common/movement.h"

namespace strop::tflite {
namespace {

/// Vectors of one length, best first.
struct Detections {
  Value* boxes = nullptr;  ///< positions among the anchors
  Value* classes = nullptr;
  Value* scores = nullptr;
  Dim count;
};

/// [R, 4] as y1 x1 y2 x2.
Value* decode_boxes(Builder& b, Value* encodings, Value* anchors, const std::array<float, 4>& scales) {
  Value* divisors = b.constant(Tensor::of<float>({4}, {scales.begin(), scales.end()}));
  const auto offsets = compose::split_evenly(b, b.divide(b.slice(encodings, 1, 0, 4), divisors), 1, 2);
  const auto anchor = compose::split_evenly(b, anchors, 1, 2);
  Value* centres = b.add(b.multiply(offsets[0], anchor[1]), anchor[0]);
  Value* half_sizes = b.multiply(b.apply(Function::exp, offsets[1]), b.multiply(anchor[1], 0.5));
  Value* first_corners = b.subtract(centres, half_sizes);
  return b.concat({first_corners, b.add(centres, half_sizes)}, 1);
}

/// The survivors as [count, 3]: image, class and box. `scores` are [R, classes].
Value* suppress(Builder& b, Value* boxes, Value* scores, std::int64_t most, const DetectionOptions& options) {
  // A score that equals the threshold passes here, but not in the graph's operator. Denormals count as zero.
  constexpr float kLeastNormal = std::numeric_limits<float>::min();
  const float just_below =
      std::min(std::nextafter(options.score_threshold, -std::numeric_limits<float>::max()),
               options.score_threshold - kLeastNormal);
  return b.emit(op::NonMaxSuppression{Dim::size_symbol("detections")},
                {b.unsqueeze(boxes, {0}), b.unsqueeze(b.transpose(scores, {1, 0}), {0}), b.from_dim(most),
                 b.scalar(options.overlap_threshold, DType::f32), b.scalar(just_below, DType::f32)});
}

Detections detect_by_class(Builder& b, Value* boxes, Value* scores, const DetectionOptions& options) {
  Value* survivors = suppress(b, boxes, scores, options.most_per_class, options);
  Value* box = compose::take(b, survivors, 1, 2);
  Value* label = compose::take(b, survivors, 1, 1);
  Value* score = b.emit(op::GatherND{}, {scores, compose::stack(b, {box, label}, 1)});
  const Dim count = min(survivors->shape[0], Dim(options.most_detections));
  const std::vector<Value*> best = b.emit_all(op::TopK{.count = count}, {score});
  Value* best_boxes = b.gather(box, best[1], 0);
  return {best_boxes, b.gather(label, best[1], 0), best[0], count};
}

Detections detect_by_box(Builder& b, Value* boxes, Value* scores, const DetectionOptions& options) {
  Value* best_scores = b.reduce(op::Reduction::maximum, scores, {1}, true);
  Value* box = compose::take(b, suppress(b, boxes, best_scores, options.most_detections, options), 1, 2);
  const Dim& count = box->shape[0];
  const std::int64_t kept = std::min(options.classes_per_detection, options.class_count);
  const std::vector<Value*> best = b.emit_all(op::TopK{.axis = 1, .count = kept}, {b.gather(scores, box, 0)});
  const auto in_line = [&](Value* x) { return b.reshape(b.expand(x, {count, kept}), {count * kept}); };
  return {in_line(b.unsqueeze(box, {1})), in_line(best[1]), in_line(best[0]), count};
}

}  // namespace

std::vector<Value*> detect(Builder& b, Value* encodings, Value* scores, Value* anchors,
                           const DetectionOptions& options) {
  require(options.class_count > 0 && options.most_detections > 0 && options.classes_per_detection > 0,
          "the numbers of classes and of detections must be positive");
  require(is_equal(encodings->shape[0], 1).value_or(true), "it takes one image at a time");
  const Dim background = scores->shape[2] - options.class_count;
  require(!background.is_constant() || background == 0 || background == 1,
          "scores of shape {} do not fit {} classes", to_string(scores->shape), options.class_count);

  Value* boxes = decode_boxes(b, b.squeeze(encodings, {0}), anchors, options.scales);
  Value* class_scores = b.slice(b.squeeze(scores, {0}), 1, background, options.class_count);
  const Detections found =
      (options.by_class ? detect_by_class : detect_by_box)(b, boxes, class_scores, options);

  const Dim room = Dim(options.most_detections) * options.classes_per_detection;
  const auto padded = [&](Value* x) {
    return b.unsqueeze(compose::fit(b, b.cast(x, DType::f32), 0, room), {0});
  };
  return {padded(b.gather(boxes, found.boxes, 0)), padded(found.classes), padded(found.scores),
          b.from_dims({found.count}, DType::f32)};
}

}  // namespace strop::tflite
