#include "classify/classifier.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <map>
#include <mutex>
#include <numeric>
#include <thread>

#include "base/arithmetic.h"
#include "base/error.h"
#include "classify/scores.h"
#include "engine/network.h"
#include "media/labels.h"

namespace strop {
namespace {

Preprocessor preprocessor_of(const Engine& engine, const Recipe& recipe) {
  const Ports& ports = engine.network().ports();
  if (ports.inputs.size() != 1 || !picture_layout(ports.inputs.front())) {
    ports.refuse("a classifier has one input, a picture with 3 channels or 1");
  }
  Preprocessor preprocessor(ports.inputs.front(), recipe);
  if (!preprocessor.recipe().size) {
    ports.refuse("the size of the picture is open, so the recipe needs a size, such as 224x224");
  }
  return preprocessor;
}

const TensorInfo& only_output(const Engine& engine) {
  std::string list;
  for (const TensorInfo& output : engine.outputs()) {
    list += "\n  " + to_string(output);
  }
  require(engine.outputs().size() == 1, "a classifier has one output, so choose one of these:{}", list);
  return engine.outputs().front();
}

/// Fails unless `shape` has one score for each picture and class, and there is no label or one for each
/// class.
void check_classes(const TensorInfo& output, Shape shape, std::int64_t batch, std::size_t labels) {
  if (shape.size() > 1 && (shape.front() == batch || shape.front() == kAnySize)) {
    shape.erase(shape.begin());
  }
  if (std::ranges::count(shape, kAnySize) > 0) {
    return;
  }
  const std::int64_t classes = element_count(shape);
  std::erase(shape, 1);
  require(shape.size() <= 1 && classes > 0, "the output is not one score for each class: {}",
          to_string(output));
  const auto count = static_cast<std::int64_t>(labels);
  const std::string_view hint = count + 1 == classes ? "some models have a background class first"
                                                     : "each class needs a line of its own";
  require(count == 0 || count == classes, "the number of labels is {}, but output '{}' scores {} classes; {}",
          count, output.name, classes, hint);
}

/// One input that takes the recipe is enough, since a mask or a scalar may have a picture's shape too.
void check_recipe(const Engine& engine, const Recipe& recipe) {
  std::string fault;
  for (const TensorInfo& input : engine.inputs()) {
    try {
      if (picture_layout(input)) {
        const Preprocessor trial(input, recipe);
        return;
      }
    } catch (const Error& error) {
      fault = fault.empty() ? error.what() : fault;
    }
  }
  require(fault.empty(), "{}", fault);
  engine.network().ports().refuse("there is a recipe for pictures, but no input takes one");
}

/// Calls `work` for each index below `count`, on several threads, and rethrows the first failure.
void share_out(std::int64_t count, int workers, const std::function<void(std::int64_t)>& work) {
  std::atomic<std::int64_t> next = 0;
  std::exception_ptr failure;
  std::atomic_flag failed;
  const auto take_turns = [&] {
    try {
      for (std::int64_t index = next++; index < count && !failed.test(); index = next++) {
        work(index);
      }
    } catch (...) {
      if (!failed.test_and_set()) {
        failure = std::current_exception();
      }
    }
  };
  std::vector<std::jthread> helpers;
  while (std::ssize(helpers) + 1 < std::min<std::int64_t>(workers, count)) {
    helpers.emplace_back(take_turns);
  }
  take_turns();
  helpers.clear();
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace

Classifier::Classifier(const Engine& engine) : Classifier(engine, parse_recipe(engine.metadata())) {}

Classifier::Classifier(const Engine& engine, const Recipe& recipe)
    : engine_(engine),
      preprocessor_(preprocessor_of(engine, recipe)),
      labels_(stored_labels(engine.metadata())) {
  const TensorInfo& output = only_output(engine);
  check_classes(output, output.shape.value_or(Shape{kAnySize}), preprocessor_.batch(), labels_.size());
  gives_logits_ = gives_logits(engine);
}

std::vector<float> Classifier::probabilities(const Tensor& result, std::int64_t place) const {
  const TensorInfo& output = engine_.outputs().front();
  check_classes(output, result.shape(), preprocessor_.batch(), labels_.size());
  std::vector<float> scores = real_scores(result, output, place, preprocessor_.batch());
  if (gives_logits_.value_or(!is_distribution(scores, output))) {
    apply_softmax(scores);
  }
  return scores;
}

std::vector<Prediction> Classifier::rank(std::span<const float> probabilities, Cutoff cutoff) const {
  std::vector<std::int64_t> order(probabilities.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::int64_t index) { return probabilities[index] < cutoff.threshold; });
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t index) { return probabilities[index]; });
  if (cutoff.top_k > 0 && cutoff.top_k < std::ssize(order)) {
    order.resize(cutoff.top_k);
  }
  std::vector<Prediction> predictions;
  predictions.reserve(order.size());
  for (const std::int64_t index : order) {
    predictions.push_back({index, labels_.empty() ? "" : labels_[index], probabilities[index]});
  }
  return predictions;
}

std::vector<Prediction> Classifier::classify(const Picture& picture, Cutoff cutoff) const {
  const Tensor input = preprocessor_.prepare(picture);
  return rank(probabilities(engine_.run({&input, 1}).front(), 0), cutoff);
}

std::vector<Classification> Classifier::classify_batch(std::span<const std::filesystem::path> paths,
                                                       Cutoff cutoff) const {
  std::vector<Classification> batch;
  std::vector<Tensor> fitted;
  for (const std::filesystem::path& path : paths) {
    batch.push_back({path});
    try {
      fitted.push_back(preprocessor_.fit(preprocessor_.read(path)));
    } catch (const Error& error) {
      batch.back().error = error.what();
    }
  }
  if (fitted.empty()) {
    return batch;
  }
  const Tensor input = preprocessor_.gather(fitted);
  const Tensor result = engine_.run({&input, 1}).front();
  std::int64_t place = 0;
  for (Classification& one : batch) {
    if (one.error.empty()) {
      one.predictions = rank(probabilities(result, place++), cutoff);
    }
  }
  return batch;
}

void Classifier::classify(std::span<const std::filesystem::path> paths, Cutoff cutoff, int workers,
                          const std::function<void(const Classification&)>& report) const {
  const std::int64_t batch = preprocessor_.batch();
  std::mutex mutex;
  std::map<std::int64_t, std::vector<Classification>> waiting;
  std::int64_t due = 0;
  share_out(ceil_div(std::ssize(paths), batch), workers, [&](std::int64_t index) {
    const std::span<const std::filesystem::path> rest = paths.subspan(index * batch);
    std::vector<Classification> done = classify_batch(rest.first(std::min(batch, std::ssize(rest))), cutoff);
    const std::lock_guard lock(mutex);
    waiting[index] = std::move(done);
    for (; const auto ready = waiting.extract(due); ++due) {
      std::ranges::for_each(ready.mapped(), report);
    }
  });
}

void check_metadata(const Engine& engine) {
  if (engine.metadata().contains(kScoresEntry)) {
    gives_logits(engine);
  }
  if (const Recipe recipe = parse_recipe(engine.metadata()); recipe != Recipe()) {
    check_recipe(engine, recipe);
  }
  if (const std::size_t labels = stored_labels(engine.metadata()).size(); labels > 0) {
    const TensorInfo& output = only_output(engine);
    const Shape shape = output.shape.value_or(Shape{kAnySize});
    check_classes(output, shape, shape.empty() ? 1 : shape.front(), labels);
  }
}

}  // namespace strop
