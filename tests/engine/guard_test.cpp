// The guard on a device that, as a GPU does, keeps the tensors between layers in fp16.

#include "engine/guard.h"

#include <algorithm>

#include "base/convert.h"
#include "engine/engines.h"
#include "engine/schedule.h"
#include "reference/run_node.h"

namespace strop::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

class HalfPlan final : public Plan {
 public:
  HalfPlan(const Graph& graph, PrecisionPolicy policy)
      : graph_(with_outputs(graph, {})), policy_(std::move(policy)) {}

  std::unique_ptr<Execution> new_execution(Workspace& /*workspace*/) const override {
    return std::make_unique<Run>(*this);
  }
  std::vector<Layer> layers() const override { return {}; }
  std::size_t workspace_bytes() const override { return 0; }

 private:
  struct Run final : Execution {
    explicit Run(const HalfPlan& owner) : plan(owner) {}

    void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
             std::span<LayerTime> /*times*/) override {
      std::vector<Tensor> tensors(plan.graph_->value_count());
      for (const Value* argument : arguments_of(*plan.graph_)) {
        const Tensor& tensor = tensors[argument->index] = Tensor(argument->dtype, to_shape(argument->shape));
        std::copy_n(inputs.front(), tensor.byte_size(), tensor.data());
        inputs = inputs.subspan(1);
      }
      for (const Node* node : plan.graph_->nodes()) {
        plan.run_node(*node, tensors);
      }
      for (const Value* result : results_of(*plan.graph_)) {
        std::copy_n(tensors[result->index].data(), tensors[result->index].byte_size(), outputs.front());
        outputs = outputs.subspan(1);
      }
    }

    const HalfPlan& plan;
  };

  void run_node(const Node& node, std::vector<Tensor>& tensors) const {
    std::vector<Tensor> inputs;
    for (const Value* input : node.inputs) {
      inputs.push_back(input->constant.value_or(tensors[input->index]));
    }
    Bindings none;
    const Tensor result = reference::run_node(node, inputs, none, {}).front();
    const Value& output = *node.output();
    const auto permits = [&](const Node* at) { return policy_.of(at->id).precision == Precision::fp16; };
    const bool is_half = output.dtype == DType::f32 && output.exports == 0 && permits(&node) &&
                         std::ranges::all_of(output.users, permits);
    tensors[output.index] = is_half ? convert(convert(result, DType::f16), DType::f32) : result;
  }

  std::shared_ptr<const Graph> graph_;
  PrecisionPolicy policy_;
};

struct HalfBackend final : Backend {
  std::unique_ptr<Plan> plan(const Graph& graph, bool /*tune*/) override {
    return std::make_unique<HalfPlan>(graph, policy);
  }

  PrecisionPolicy policy;
};

struct HalfDevice final : Device {
  std::string name() const override { return "halves"; }
  std::vector<Precision> precisions() const override { return {Precision::fp16, Precision::fp32}; }
  Roofline measure_roofline(int /*threads*/, Precision /*precision*/) const override { return {}; }

  std::unique_ptr<Backend> make_backend(BackendOptions options,
                                        std::shared_ptr<WeightStore> /*store*/) const override {
    auto backend = std::make_unique<HalfBackend>();
    backend->policy = options.precision;
    return backend;
  }
};

constexpr std::int64_t kWidth = 16;

class Guarding : public EngineTest {
 protected:
  Value* rows() { return input("x", {Dim(4), Dim(kWidth)}); }

  /// Keeps the size of a signal, times `gain`.
  Value* dense(Value* x, const std::string& name, float gain = 1) {
    const Tensor weights = noise({kWidth, kWidth});
    for (float& weight : weights.values<float>()) {
      weight *= gain * std::sqrt(3.0F / kWidth);
    }
    builder_.set_sources({name});
    return builder_.matmul(x, builder_.constant(weights));
  }

  Value* normalized(Value* x) {
    builder_.set_sources({"norm"});
    Value* centered = builder_.subtract(x, builder_.reduce(op::Reduction::mean, x, {1}, true));
    Value* variance = builder_.reduce(op::Reduction::mean, builder_.multiply(centered, centered), {1}, true);
    return builder_.divide(centered, builder_.apply(Function::sqrt, builder_.add(variance, 1e-5)));
  }

  PrecisionCheck guard(Value* output) {
    graph_->add_output("y", output);
    setting_.warn = [this](const std::string& note) { warnings_.push_back(note); };
    policy_ = setting_.request.policy_for(*graph_, device_);
    WeightStore store;
    return guard_floats(*graph_, policy_, store, setting_).value_or(PrecisionCheck());
  }

  static auto names_only(const std::string& layer) {
    return ::testing::AllOf(::testing::Not(IsEmpty()), ::testing::Each(Field(&Fallback::layer, layer)));
  }

  HalfDevice device_;
  GuardSetting setting_ = {.device = &device_, .request = {.floats = Precision::fp16}};
  PrecisionPolicy policy_;
  std::vector<std::string> warnings_;
};

TEST_F(Guarding, LeavesAHealthyModelAlone) {
  const PrecisionCheck check = guard(dense(dense(rows(), "first"), "second"));
  EXPECT_THAT(check.fallbacks, IsEmpty());
  EXPECT_GT(check.error, 0);
  EXPECT_EQ(check.inputs, "seeded inputs (standard normal; 0 to 1; 0 to 255)");
  EXPECT_THAT(policy_.exceptions, IsEmpty());
}

TEST_F(Guarding, SendsBackALayerNormThatOverflows) {
  const PrecisionCheck check = guard(dense(normalized(dense(rows(), "first", 100)), "second"));
  EXPECT_THAT(check.fallbacks, names_only("norm"));
  EXPECT_THAT(check.fallbacks, ::testing::Contains(Field(&Fallback::reason, HasSubstr("overflow fp16"))));
  EXPECT_LE(check.fallbacks.size(), 3);
  EXPECT_LT(check.error, 0.01);
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(Guarding, MendsAnOverflowOnLargeInputsWhereThatIsCheap) {
  const PrecisionCheck check = guard(normalized(dense(rows(), "first", 4)));
  EXPECT_THAT(check.fallbacks, names_only("norm"));
  EXPECT_THAT(check.fallbacks, ::testing::Each(Field(&Fallback::reason, HasSubstr("0 to 255"))));
}

TEST_F(Guarding, DoesNotGiveUpANormalisedModelForInputsThatItIsNotMeantFor) {
  Value* x = dense(dense(rows(), "first"), "gain", 1000);
  for (int layer = 0; layer < 10; ++layer) {
    x = dense(x, "deep");
  }
  const PrecisionCheck check = guard(x);
  EXPECT_THAT(check.fallbacks, IsEmpty());
  EXPECT_THAT(warnings_, ElementsAre(StartsWith("Inputs from 0 to 255 give NaN")));
}

TEST_F(Guarding, HoldsAModelThatScalesItsInputsDownToLargeOnes) {
  Value* x = dense(dense(rows(), "first", 1.0F / 255), "gain", 255'000);
  for (int layer = 0; layer < 10; ++layer) {
    x = dense(x, "deep");
  }
  const PrecisionCheck check = guard(x);
  EXPECT_GE(check.fallbacks.size(), 3);
  EXPECT_LT(check.error, 0.01);
}

TEST_F(Guarding, JudgesAnIndexByItsScores) {
  Value* scores = dense(normalized(dense(rows(), "first", 1000)), "second");
  EXPECT_THAT(guard(builder_.emit(op::ArgExtreme{.axis = 1}, {scores})).fallbacks, names_only("norm"));
}

TEST_F(Guarding, AnOffsetDoesNotHideAnError) {
  Value* ruined = normalized(dense(rows(), "first", 1000));
  builder_.set_sources({"offset"});
  setting_.samples = {{noise({4, kWidth})}};
  EXPECT_THAT(guard(builder_.add(ruined, 200.0)).fallbacks, names_only("norm"));
}

TEST_F(Guarding, FindsTheOneSampleThatOverflows) {
  for (int index = 0; index < 20; ++index) {
    const Tensor& sample = setting_.samples.emplace_back(Sample{noise({4, kWidth})}).front();
    sample.values<float>()[0] = index == 17 ? 5000 : 1;
  }
  const PrecisionCheck check = guard(normalized(dense(rows(), "first")));
  EXPECT_EQ(check.inputs, "20 of the given samples");
  EXPECT_THAT(check.fallbacks, names_only("norm"));
}

TEST_F(Guarding, SeesAStateGrow) {
  Value* total = graph_->add_state("total", Tensor::zeros(DType::f32, {4, kWidth}));
  builder_.set_sources({"growth"});
  Value* grown = builder_.add(builder_.multiply(total, 100.0), dense(rows(), "first"));
  graph_->set_next_state(total, grown);
  const PrecisionCheck check = guard(grown);
  EXPECT_THAT(check.fallbacks, ::testing::Not(IsEmpty()));
  EXPECT_LT(check.error, 0.01);
}

TEST_F(Guarding, LeavesOutInputsOnWhichFp32GivesNan) {
  const PrecisionCheck check = guard(dense(builder_.apply(Function::sqrt, rows()), "first"));
  EXPECT_THAT(check.fallbacks, IsEmpty());
  EXPECT_THAT(check.notes, ElementsAre(HasSubstr("NaN on 2 of the inputs")));
}

TEST_F(Guarding, KeepsFp32WhereNothingCanBeChecked) {
  const PrecisionCheck check =
      guard(dense(builder_.apply(Function::sqrt, builder_.subtract(rows(), 1000.0)), "first"));
  EXPECT_EQ(check.inputs, "");
  EXPECT_EQ(policy_.general.precision, Precision::fp32);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("could not be checked")));
}

TEST_F(Guarding, ObeysOverridesAndSaysWhatTheyCost) {
  setting_.request.overrides = {{"no*", Precision::fp16}};
  const PrecisionCheck check = guard(normalized(dense(rows(), "first", 1000)));
  EXPECT_THAT(check.fallbacks, ::testing::Each(Field(&Fallback::layer, "first")));
  EXPECT_THAT(warnings_, ::testing::Contains(HasSubstr("over the tolerance")));
}

}  // namespace
}  // namespace strop::testing
