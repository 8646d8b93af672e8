#include "cuda/trial.h"

#include <algorithm>
#include <random>

#include "base/convert.h"
#include "cuda/launch_graph.h"
#include "plan/sparsity.h"

namespace strop::cuda {
namespace {

/// The elements of noise that a tensor repeats, and those of a result that the tuner compares. It is a prime,
/// or along a stride that is a power of two every element would be the same.
constexpr std::int64_t kSampleSize = 16381;

/// Stands for a library that refused the work.
class Refusal final : public Trial {
 public:
  double time() override { return std::numeric_limits<double>::infinity(); }
  std::span<const float> result() const override { return {}; }
};

}  // namespace

Tensor noise_for(const Problem& problem, int memory, DType dtype) {
  constexpr std::int64_t kShiftOfEachMemory = 6007;
  constexpr float kSpreadOfBytes = 40;
  static const std::vector<float> normal = [] {
    std::vector<float> values(kSampleSize);
    std::mt19937 random(1);
    std::normal_distribution<float> distribution;
    std::ranges::generate(values, [&] { return distribution(random); });
    return values;
  }();
  const bool rectified = !problem.inputs.empty() && memory == problem.inputs[0].layout.buffer &&
                         is_rectified(*problem.node->inputs[0]);
  const Tensor noise(DType::f32, {kSampleSize});
  std::ranges::rotate_copy(normal, normal.begin() + memory * kShiftOfEachMemory % kSampleSize,
                           noise.values<float>().begin());
  for (float& value : noise.values<float>()) {
    value = rectified || dtype == DType::boolean ? std::max(value, 0.0F) : value;
    if (is_byte(dtype)) {
      value *= kSpreadOfBytes;
    } else if (is_integer(dtype)) {
      value = value > 0 ? 2 : 1;  // likely to be valid as an index, a length and a divisor
    }
  }
  return convert(noise, dtype);
}

/// The layer several times in a row, each run overlapping the last as it would its producer.
class TrialGround::Run final : public Trial {
 public:
  Run(TrialGround& ground, const Offer& offer, int repeats)
      : ground_(ground),
        gpu_(ground.loader_.gpu()),
        repeats_(repeats),
        graph_(gpu_, ground.problem_.chip->overlaps_launches()) {
    Outline outline = {.layers = {{}}};
    std::vector<int> originals;
    Fragment fragment = fragment_of(offer);
    const auto first_borrowed = static_cast<int>(fragment.memories.size());
    append(std::move(fragment), outline, [&](int memory) {
      originals.push_back(memory);
      return first_borrowed + static_cast<int>(originals.size()) - 1;
    });
    for (const int original : originals) {
      outline.memories.push_back(ground.memories_[original]);
    }
    loaded_ = ground.loader_.load(std::move(outline), false);

    for (int index = 0; index < std::ssize(loaded_.constants); ++index) {
      const Memory& memory = loaded_.outline.memories[index];
      if (memory.kind == Memory::Kind::constant) {
        bases_.push_back(loaded_.constants[index].get());
      } else {
        bases_.push_back(index < first_borrowed ? allocate(memory.bytes)
                                                : ground.stand_in(originals[index - first_borrowed]));
      }
    }
    add_runs();
  }

  double time() override {
    if (ground_.cache_filler_) {
      STROP_DRIVER(cuMemsetD8Async, device_pointer(ground_.cache_filler_.get()), 0, gpu_.chip().cache_bytes,
                   CU_STREAM_PER_THREAD);
    }
    graph_.launch(CU_STREAM_PER_THREAD);
    STROP_DRIVER(cuStreamSynchronize, CU_STREAM_PER_THREAD);
    if (result_.empty()) {
      read_result();
    }
    return seconds_between(begin_.get(), end_.get()) / repeats_;
  }

  std::span<const float> result() const override { return result_; }

 private:
  std::byte* allocate(std::size_t bytes) {
    return own_.emplace_back(gpu_.allocate(bytes, CU_STREAM_PER_THREAD)).get();
  }

  void add_runs() {
    int last = graph_.add_event(begin_.get(), {});
    for (int repeat = 0; repeat < repeats_; ++repeat) {
      if (repeat > 0 && ground_.weights_are_cold_) {
        renew_weights();
      }
      for (std::size_t index = 0; index < loaded_.kernels.size(); ++index) {
        last =
            graph_.add(loaded_.outline.steps[index], loaded_.kernels[index].get(), bases_, std::array{last});
      }
    }
    graph_.add_event(end_.get(), std::array{last});
    graph_.instantiate();
  }

  /// Moves on to a copy of the packed weights, which no earlier run has brought into the cache.
  void renew_weights() {
    for (std::size_t index = 0; index < bases_.size(); ++index) {
      if (const Memory& memory = loaded_.outline.memories[index]; !memory.key.empty()) {
        std::byte* const copy = allocate(memory.bytes);
        gpu_.copy(bases_[index], copy, memory.bytes, CU_STREAM_PER_THREAD);
        bases_[index] = copy;
      }
    }
  }

  void read_result() {
    const Operand& output = ground_.problem_.outputs[0];
    const std::int64_t stored =
        elements_in(static_cast<std::int64_t>(ground_.memories_[output.layout.buffer].bytes), output.dtype);
    const Tensor sample(output.dtype, {std::min(kSampleSize, stored - output.layout.offset)});
    gpu_.copy(ground_.stand_in(output.layout.buffer) + output.layout.offset * size_of(output.dtype),
              sample.data(), sample.byte_size(), CU_STREAM_PER_THREAD);
    result_ = to_vector<float>(sample);
  }

  TrialGround& ground_;
  const Gpu& gpu_;
  int repeats_;
  LoadedOutline loaded_;
  std::vector<std::shared_ptr<std::byte>> own_;
  std::vector<std::byte*> bases_;
  Shared<CUevent> begin_ = gpu_.new_event();
  Shared<CUevent> end_ = gpu_.new_event();
  LaunchGraph graph_;
  std::vector<float> result_;
};

std::unique_ptr<Trial> TrialGround::prepare(const Offer& offer, double seconds) {
  constexpr double kTrialSeconds = 100e-6;
  constexpr double kMostRepeats = 16;
  if (weights_are_cold_ && !cache_filler_) {
    cache_filler_ = loader_.gpu().allocate(loader_.gpu().chip().cache_bytes, CU_STREAM_PER_THREAD);
  }
  // An earlier trial's results must not pass for this one's.
  stand_in(problem_.outputs[0].layout.buffer);
  fill(problem_.outputs[0].layout.buffer);
  try {
    return std::make_unique<Run>(*this, offer,
                                 static_cast<int>(std::clamp(kTrialSeconds / seconds, 2.0, kMostRepeats)));
  } catch (const Error&) {
    if (!offer.is_foreign()) {
      throw;
    }
    return std::make_unique<Refusal>();
  }
}

bool TrialGround::is_sound(const Offer& offer, const Auditor& auditor) {
  prepare(offer, HUGE_VAL)->time();
  return !auditor.finds_fault(problem_, [this](int memory) { return read(memory); });
}

Tensor TrialGround::read(int memory) {
  const Memory& original = memories_[memory];
  if (original.kind == Memory::Kind::constant) {
    return original.constant;
  }
  Tensor copy(original.dtype, {elements_in(static_cast<std::int64_t>(original.bytes), original.dtype)});
  loader_.gpu().copy(stand_in(memory), copy.data(), copy.byte_size(), CU_STREAM_PER_THREAD);
  return copy;
}

std::byte* TrialGround::stand_in(int memory) {
  if (!stand_ins_.contains(memory)) {
    stand_ins_[memory] = loader_.gpu().allocate(memories_[memory].bytes, CU_STREAM_PER_THREAD);
    fill(memory);
  }
  return stand_ins_.at(memory).get();
}

void TrialGround::fill(int memory) {
  const Tensor noise = noise_for(problem_, memory, memories_[memory].dtype);
  const std::size_t bytes = memories_[memory].bytes;
  std::byte* const data = stand_ins_.at(memory).get();
  loader_.gpu().copy(noise.data(), data, std::min(bytes, noise.byte_size()), CU_STREAM_PER_THREAD);
  for (std::size_t done = noise.byte_size(); done < bytes; done *= 2) {
    loader_.gpu().copy(data, data + done, std::min(done, bytes - done), CU_STREAM_PER_THREAD);
  }
}

}  // namespace strop::cuda
