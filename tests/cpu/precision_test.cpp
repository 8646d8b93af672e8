// What a permit lets the back end choose, and how far the tactics of 16 bits round.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "cpu/backend.h"
#include "cpu/planner.h"
#include "cpu/tactic_check.h"
#include "reference/evaluate.h"

namespace strop::cpu {
namespace {

constexpr std::int64_t kChannels = 64;

/// A convolution of rectified noise, whose numbers a test may change before it runs.
class Permits : public testing::Test {
 protected:
  Permits() {
    std::ranges::for_each(image_.values<float>(), [](float& x) { x = std::max(x, 0.0F); });
    const WindowAxis axis = {.size = 3, .pad_before = 1, .pad_after = 1};
    node_ = case_.graph.add_node(op::Conv{{axis, axis}}, {case_.input(image_), case_.constant(weights_)});
    case_.graph.add_output("y", node_->output());
  }

  Layer layer_under(const PrecisionPolicy& policy, std::shared_ptr<Tuner> tuner = nullptr) const {
    const BackendOptions options = {.tuner = std::move(tuner), .precision = policy};
    return make_backend(options, std::make_shared<WeightStore>())->plan(case_.graph, false)->layers().front();
  }

  /// Calls `visit(tactic, result)` for each tactic that needs a permit and takes the node.
  void run_all(const std::function<void(const Tactic&, const Tensor&)>& visit) const {
    for (const Isa isa : supported_isas()) {
      const Machine machine = {.isa = isa};
      for (const Tactic& tactic : tactics(isa)) {
        if (!tactic.is_admitted_by({}) && tactic.assess({*node_, machine})) {
          SCOPED_TRACE(tactic.name + " on " + std::string(name_of(isa)));
          WeightStore store;
          const auto plan = make_plan(
              case_.graph, machine,
              store, [&](const Problem&, const std::vector<Offer>&) -> auto& { return tactic; });
          visit(tactic, run_plan(*plan, case_.graph, case_.inputs).front());
        }
      }
    }
  }

  /// Rounding both operands to bf16 costs 2.4e-3, and truncating them twice that.
  void expect_rounding_of_permit() const {
    const Tensor expected = reference::evaluate_graph(case_.graph, case_.inputs).front();
    run_all([&](const Tactic& tactic, const Tensor& actual) {
      double error = 0;
      double size = 0;
      for (std::int64_t i = 0; i < expected.size(); ++i) {
        error += std::pow(actual.values<float>()[i] - expected.values<float>()[i], 2);
        size += std::pow(expected.values<float>()[i], 2);
      }
      EXPECT_LT(std::sqrt(error / size), tactic.precision == Precision::bf16 ? 2.6e-3 : 2.6e-4);
    });
  }

  void scale_weights(float factor) const {
    std::ranges::for_each(weights_.values<float>(), [=](float& weight) { weight *= factor; });
  }

  RandomCase case_{1};
  Tensor image_ = case_.noise({2, 12, 12, kChannels});
  Tensor weights_ = case_.noise({3, 3, kChannels, 48});
  Node* node_ = nullptr;
};

TEST_F(Permits, AdmitTheirOwnPrecisionAndFloat32) {
  const Machine machine = Machine::local(1);
  for (const Precision precision :
       {Precision::fp32, Precision::tf32, Precision::bf16, Precision::fp16, Precision::int8}) {
    std::set<Precision> offered;
    for (const Offer& offer : offers_for({*node_, machine}, {precision})) {
      offered.insert(offer.tactic->precision);
    }
    const bool is_half = precision == Precision::bf16 || precision == Precision::fp16;
    EXPECT_EQ(offered, (std::set{Precision::fp32, is_half ? precision : Precision::fp32}));
  }
}

TEST_F(Permits, ForceThePrecisionOnlyWhenStrict) {
  EXPECT_EQ(layer_under({{Precision::fp16}}).precision, Precision::fp32);
  EXPECT_EQ(layer_under({{Precision::fp16, true}}).precision, Precision::fp16);
  EXPECT_EQ(layer_under({{Precision::bf16, true}}).precision, Precision::bf16);
  EXPECT_EQ(layer_under({{Precision::tf32, true}}).precision, Precision::fp32);
}

TEST_F(Permits, GiveWayToAnException) {
  EXPECT_EQ(layer_under({{Precision::bf16, true}, {{node_->id, {}}}}).precision, Precision::fp32);
  EXPECT_EQ(layer_under({{}, {{node_->id, {Precision::fp16, true}}}}).precision, Precision::fp16);
}

TEST_F(Permits, CanAskForPlainSums) {
  EXPECT_THAT(layer_under({}).tactic, testing::HasSubstr("winograd"));
  EXPECT_EQ(layer_under({{.plain_sums = true}}).tactic, "direct");
  EXPECT_THAT(layer_under({{Precision::bf16, true, true}}).tactic, testing::StartsWith("direct_bf16"));
}

TEST_F(Permits, KeepWeightsOutOfFloat16ThatItCannotHold) {
  scale_weights(1e-6F);
  EXPECT_EQ(layer_under({{Precision::fp16, true}}).precision, Precision::fp32);
  weights_.values<float>()[7] = 7e4F;
  EXPECT_EQ(layer_under({{Precision::fp16, true}}).precision, Precision::fp32);
  EXPECT_EQ(layer_under({{Precision::bf16, true}}).precision, Precision::bf16);
}

TEST_F(Permits, AreInTheKeysOfTimings) {
  struct Listener : Tuner {
    std::set<std::string> keys;
    std::size_t choose(const std::string& /*layer*/, const std::string& problem,
                       std::span<const Candidate> /*candidates*/, bool /*may_time*/,
                       double /*progress*/) override {
      keys.insert(problem);
      return 0;
    }
  };
  const auto listener = std::make_shared<Listener>();
  for (const Permit& permit :
       {Permit{}, {Precision::bf16}, {Precision::bf16, true}, {Precision::bf16, false, true}}) {
    layer_under({permit}, listener);
  }
  EXPECT_EQ(listener->keys.size(), 4);
}

TEST_F(Permits, BoundTheRoundingOfEveryTactic) {
  expect_rounding_of_permit();
}

TEST_F(Permits, BoundItWhereLargeChannelsMeetSmallWeights) {
  const auto scale_of = [](std::int64_t channel) { return std::pow(10.0F, static_cast<float>(channel % 4)); };
  for (std::int64_t i = 0; i < image_.size(); ++i) {
    image_.values<float>()[i] *= 1e9F * scale_of(i % kChannels);
  }
  for (std::int64_t i = 0; i < weights_.size(); ++i) {
    weights_.values<float>()[i] /= scale_of(i / weights_.shape().back() % kChannels);
  }
  expect_rounding_of_permit();
}

/// Rows that are parallel to the columns give the largest sums there can be.
TEST_F(Permits, BoundItWhereAllTermsPileUp) {
  const std::span<float> pixels = image_.values<float>();
  for (std::int64_t i = kChannels; i < image_.size(); ++i) {
    pixels[i] = pixels[i % kChannels];
  }
  for (std::int64_t i = 0; i < weights_.size(); ++i) {
    weights_.values<float>()[i] = pixels[i / weights_.shape().back() % kChannels] > 0 ? 0.75F : 0;
  }
  expect_rounding_of_permit();
}

TEST_F(Permits, LetANaNShowInItsOwnImageAlone) {
  image_.values<float>()[image_.size() / 2] = NAN;
  run_all([](const Tactic& /*tactic*/, const Tensor& actual) {
    const std::span<const float> values = actual.values<const float>();
    EXPECT_TRUE(std::isnan(values[values.size() / 2]));
    EXPECT_TRUE(
        std::ranges::all_of(values.first(values.size() / 2), [](float y) { return std::isfinite(y); }));
  });
}

}  // namespace
}  // namespace strop::cpu
