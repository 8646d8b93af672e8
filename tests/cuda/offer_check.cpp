#include "cuda/offer_check.h"
#include "cuda/tactic.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>

#include "base/convert.h"
#include "cpu/backend.h"
#include "cuda/executor.h"
#include "cuda/planner.h"
#include "cuda/trial.h"
#include "reference/evaluate.h"

namespace strop::cuda {
namespace {

struct Setting {
  int architecture;  ///< 0 for the GPU's own
  Precision precision;
  double tolerance;
};

/// Older architectures run as PTX, which tests their code paths on a newer GPU.
constexpr std::array<Setting, 9> kSettings = {{{0, Precision::fp16, 4e-3},
                                               {kTuring, Precision::fp16, 4e-3},
                                               {0, Precision::fp32, 1e-5},
                                               {0, Precision::bf16, 3e-2},
                                               {kAmpere, Precision::tf32, 4e-3},
                                               {0, Precision::fp16, 4e-3},
                                               {kTuring, Precision::fp32, 1e-5},
                                               {kAmpere, Precision::bf16, 3e-2},
                                               {0, Precision::fp16, 4e-3}}};

Chip chip_for(const Setting& setting, GpuCase& test) {
  Chip chip = test_gpu() != nullptr ? test_gpu()->chip() : Chip();
  if (setting.architecture != 0 && setting.architecture < chip.architecture) {
    chip.architecture = setting.architecture;
    chip.shared_bytes =
        std::min<std::size_t>(chip.shared_bytes, setting.architecture == kTuring ? 64 << 10 : 99 << 10);
  }
  chip.least_work_for_libraries = test_gpu() != nullptr && test.chance(0.5) ? 0 : HUGE_VAL;
  return chip;
}

/// One seed, planned.
struct Planned {
  Planned(int number, const std::function<void(GpuCase&)>& make, std::map<std::string, int>& turns)
      : seed(number), setting(kSettings[seed % kSettings.size()]), test(seed), chip(chip_for(setting, test)) {
    make(test);
    policy.general.precision = setting.precision;
    planner.emplace(test.graph, chip, policy);
    for (const Task& task : planner->tasks()) {
      const auto kin_of = [](const Offer& offer) { return offer.kin.empty() ? offer.name : offer.kin; };
      const auto rank = [&](const Offer& offer) {
        return turns[kin_of(offer)] * 1000 + test.between(0, 999);
      };
      std::vector<std::int64_t> ranks;
      std::ranges::transform(task.offers, std::back_inserter(ranks), rank);
      choices.push_back(&task.offers[std::ranges::min_element(ranks) - ranks.begin()]);
      ++turns[kin_of(*choices.back())];
    }
    outline = planner->outline(choices, *cpu::make_backend({}, store));
    for (const Layer& layer : outline.layers) {
      tactics += ' ' + layer.tactic;
    }
  }

  CodeTarget target() const {
    return {chip.architecture, test_gpu() != nullptr && chip.architecture != test_gpu()->chip().architecture};
  }

  std::string description() const {
    return fmt::format("seed {}, sm_{}, {}:{}\n{}", seed, chip.architecture, name_of(setting.precision),
                       tactics, to_string(test.graph));
  }

  int seed;
  Setting setting;
  GpuCase test;
  Chip chip;
  PrecisionPolicy policy;
  std::shared_ptr<WeightStore> store = std::make_shared<WeightStore>();
  std::optional<Planner> planner;
  std::vector<const Offer*> choices;
  Outline outline;
  std::string tactics;
};

void compile_only(const Planned& planned) {
  for (const Step& step : planned.outline.steps) {
    if (const auto* call = std::get_if<KernelCall>(&step.call)) {
      EXPECT_FALSE(compile(call->source, planned.target()).empty());
    }
  }
}

void run_and_compare(Planned& planned, Loader& loader) {
  static Stations stations;
  LoadedOutline loaded = loader.load(std::move(planned.outline), false);
  Schedule schedule = schedule_of(loaded.outline, static_cast<int>(planned.test.one_of({1, 2, 8})));
  const auto plan = make_plan(*test_gpu(), stations, std::move(loaded), std::move(schedule),
                              planned.chip.overlaps_launches());
  const std::vector<Tensor> actual = run_plan(*plan, planned.test.graph, planned.test.inputs);
  const std::vector<Tensor> expected = reference::evaluate_graph(planned.test.graph, planned.test.inputs);
  for (std::size_t index = 0; index < expected.size(); ++index) {
    if (is_float(expected[index].dtype()) && size_of(expected[index].dtype()) == 2) {
      // They must be equal, but NaNs may differ in their bits.
      expect_close(convert(actual[index], DType::f32), convert(expected[index], DType::f32), 0);
    } else {
      expect_close(actual[index], expected[index], planned.setting.tolerance);
    }
  }
}

/// An engine's audit must not turn away what has just been found right.
void expect_audits_pass(const Planned& planned, Loader& loader) {
  const Auditor auditor(cpu::device(), 1);
  for (std::size_t index = 0; index < planned.choices.size(); ++index) {
    const Problem& problem = planned.planner->tasks()[index].problem;
    TrialGround ground(loader, planned.planner->memories(), problem, false);
    EXPECT_TRUE(ground.is_sound(*planned.choices[index], auditor)) << planned.choices[index]->name;
  }
}

}  // namespace

Value* GpuCase::signal(const Shape& shape) {
  if (chance(0.3)) {
    return strided_input(shape);
  }
  const op::Elementwise negation = {{1, {{Function::negate}}}};
  const auto rank = static_cast<int>(shape.size());
  if (rank < 2 || chance(0.6)) {
    return node(negation, {input(noise(shape))});
  }
  if (chance(0.3)) {
    Shape channels_first = shape;
    std::rotate(channels_first.begin(), channels_first.end() - 1, channels_first.end());
    Axes permutation = axis_range(1, rank + 1);
    permutation.back() = 0;
    return node(op::Transpose{permutation}, {node(negation, {input(noise(channels_first))})});
  }
  op::Slice slice = {Dims(rank), to_dims(shape), std::vector<std::int64_t>(rank, 1)};
  slice.starts.back() = one_of({0, 1, 8});
  Shape wider = shape;
  wider.back() += one_of({8, 11, 16});
  return node(slice, {node(negation, {input(noise(wider))})});
}

void GpuCase::deliver(Value* value) {
  const bool passes_on = value->dtype == DType::f32 && chance(0.5);
  output(passes_on ? node(op::Elementwise{{1, {{Function::negate}}}}, {value}) : value);
}

const Gpu* test_gpu() {
  static const Gpu* const gpu = []() -> const Gpu* {
    try {
      return new Gpu(0);
    } catch (const Error&) {
      const char* const wanted = std::getenv("STROP_TEST_DEVICE");
      if (wanted != nullptr && std::string_view(wanted) == "cuda") {
        throw;
      }
      return nullptr;
    }
  }();
  return gpu;
}

void check_offers(const std::vector<std::string>& expected, int seeds,
                  const std::function<void(GpuCase&)>& make) {
  constexpr int kSeedsWithoutGpu = 3;
  const char* const most_seeds = std::getenv("STROP_TEST_SEEDS");
  const int usual = test_gpu() != nullptr ? seeds : kSeedsWithoutGpu;
  const int count = most_seeds != nullptr ? std::min(seeds, std::stoi(most_seeds)) : usual;
  std::map<std::string, int> turns;
  std::deque<Planned> cases;
  for (int seed = 0; seed < count; ++seed) {
    cases.emplace_back(seed, make, turns);
  }
  if (test_gpu() == nullptr) {
    for (const Planned& planned : cases) {
      SCOPED_TRACE(planned.description());
      EXPECT_NO_THROW(compile_only(planned));
    }
    return;
  }

  // The cases of one target share a loader, and so its threads. They take turns with its store.
  const Gpu::Scope scope(*test_gpu());
  static Inventory inventory;
  WeightStore store;
  std::map<int, Loader> loaders;
  for (const Planned& planned : cases) {
    loaders.try_emplace(planned.chip.architecture, *test_gpu(), inventory, store, planned.target(),
                        cpu::available_threads());
    loaders.at(planned.chip.architecture).anticipate(planned.outline.steps);
  }
  // A library may refuse some cases, but not all that it gets.
  std::vector<std::string> must_run = expected;
  for (const std::string library : {"cublas", "cudnn"}) {
    if (turns[library] > 0) {
      must_run.push_back(library);
    }
  }
  std::string tactics_run;
  for (Planned& planned : cases) {
    SCOPED_TRACE(planned.description());
    store.packed.clear();
    try {
      run_and_compare(planned, loaders.at(planned.chip.architecture));
      expect_audits_pass(planned, loaders.at(planned.chip.architecture));
      tactics_run += planned.tactics;
    } catch (const Error& error) {
      const std::string_view message = error.what();
      EXPECT_TRUE(message.starts_with("cudnn") || message.starts_with("cublas")) << message;
    }
  }
  for (const std::string& prefix : must_run) {
    EXPECT_TRUE(count < seeds || tactics_run.find(' ' + prefix) != std::string::npos)
        << prefix << " never ran";
  }
}

}  // namespace strop::cuda
