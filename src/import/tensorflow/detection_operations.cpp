// Non-maximum suppression.

#include <limits>

#include "base/convert.h"
#include "import/common/movement.h"
#include "import/tensorflow/call.h"

namespace strop::tensorflow {
namespace {

constexpr double kNoScore = -std::numeric_limits<double>::infinity();

/// int64 [count, 3], for boxes [images, R, 4] and scores [images, R] of one class.
Value* suppress(Builder& b, Value* boxes, Value* scores, Value* most, Value* overlap, Value* least_score) {
  const auto number = [&](Value* x, DType dtype) { return b.cast(b.reshape(x, {}), dtype); };
  return b.emit(op::NonMaxSuppression{Dim::size_symbol("boxes")},
                {b.cast(boxes, DType::f32), b.unsqueeze(b.cast(scores, DType::f32), {1}),
                 number(most, DType::i64), number(overlap, DType::f32), number(least_score, DType::f32)});
}

/// The int32 indices of the survivors. Each version moved an attribute to the inputs, or added an input.
Value* survivors(Call& call) {
  Builder& b = call.builder();
  const std::size_t inputs = call.operands().size();
  Value* overlap = inputs > 3 ? call.input(3) : b.scalar(call.number("iou_threshold", 0.5), DType::f32);
  Value* least_score = inputs > 4 ? call.input(4) : b.scalar(kNoScore, DType::f32);
  Value* found = suppress(b, b.unsqueeze(call.input(0), {0}), b.unsqueeze(call.input(1), {0}), call.input(2),
                          overlap, least_score);
  return b.cast(compose::take(b, found, 1, 2), DType::i32);
}

/// `results`, padded if the node asks for that, and then their number.
Outputs with_count(Call& call, std::vector<Value*> results) {
  Builder& b = call.builder();
  Value* count = b.from_dim(results.front()->shape[0], DType::i32);
  if (call.flag("pad_to_max_output_size")) {
    for (Value*& result : results) {
      result = compose::fit(b, result, 0, call.size(2));
    }
  }
  results.push_back(count);
  return results;
}

Outputs suppress_plainly(Call& call) {
  return survivors(call);
}

Outputs suppress_and_count(Call& call) {
  return with_count(call, {survivors(call)});
}

Outputs suppress_with_scores(Call& call) {
  Builder& b = call.builder();
  require(to_vector<double>(b.constant_of(call.input(5), "soft_nms_sigma")) == std::vector{0.0},
          "soft suppression is not supported: soft_nms_sigma must be 0");
  Value* indices = survivors(call);
  return with_count(call, {indices, b.gather(call.input(1), indices, 0)});
}

/// Suppresses within each class of boxes [B, R, 1 or classes, 4] and scores [B, R, classes], and then keeps
/// the best of each image.
Outputs suppress_combined(Call& call) {
  Builder& b = call.builder();
  require(call.input(0)->rank() == 4 && call.input(1)->rank() == 3,
          "boxes of rank 4 and scores of rank 3 are needed");
  const Dim images = call.input(1)->shape[0];
  const Dim anchors = call.input(1)->shape[1];
  const Dim classes = call.input(1)->shape[2];
  Value* boxes = b.expand(b.move_axis(call.input(0), 2, 1), {images, classes, anchors, 4});
  Value* scores = b.reshape(b.move_axis(call.input(1), 2, 1), {images * classes, anchors});
  Value* found = suppress(b, b.reshape(boxes, {images * classes, anchors, 4}), scores, call.input(2),
                          call.input(4), call.input(5));

  Value* places = b.slice(found, 1, 0, 2, 2);
  Value* kept = b.emit(op::ScatterND{}, {b.filled(kNoScore, DType::f32, scores->shape), places,
                                         b.emit(op::GatherND{}, {scores, places})});
  const Dim wanted = call.flag("pad_per_class") ? min(call.size(3), call.size(2) * classes) : call.size(3);
  const std::vector<Value*> best = b.emit_all(op::TopK{.axis = 1, .count = min(wanted, classes * anchors)},
                                              {b.reshape(kept, {images, classes * anchors})});

  Value* is_valid = b.apply(Function::less, kNoScore, best[0]);
  const auto padded = [&](Value* x, Value* mask) {
    return compose::fit(b, b.select(mask, x, b.scalar(0, DType::f32)), 1, wanted);
  };
  Value* corners =
      compose::gather_batched(b, b.reshape(boxes, {images, classes * anchors, 4}), best[1], 1, 1);
  return std::vector{
      padded(call.flag("clip_boxes", true) ? b.clamp(corners, 0, 1) : corners, b.unsqueeze(is_valid, {2})),
      padded(best[0], is_valid), padded(b.cast(b.divide(best[1], b.from_dim(anchors)), DType::f32), is_valid),
      b.reduce(op::Reduction::sum, b.cast(is_valid, DType::i32), {1}, false)};
}

}  // namespace

std::vector<Operation> detection_operations() {
  return {
      {"CombinedNonMaxSuppression", suppress_combined}, {"NonMaxSuppression", suppress_plainly},
      {"NonMaxSuppressionV2", suppress_plainly},        {"NonMaxSuppressionV3", suppress_plainly},
      {"NonMaxSuppressionV4", suppress_and_count},      {"NonMaxSuppressionV5", suppress_with_scores},
  };
}

}  // namespace strop::tensorflow
