#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/network.h"
#include "engine/result_shelf.h"

namespace strop {

/// One caller's way through a network: its memory, its state, and the plan that it followed last.
class Runner {
 public:
  explicit Runner(std::shared_ptr<const Network> network);

  const Network& network() const { return *network_; }

  /// A timeline, if one is given, gets the times of the layers.
  std::vector<Tensor> run(std::span<const Tensor> inputs, Timeline* timeline = nullptr);
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs);

  /// As `run`, with tensors in the accelerator's memory.
  std::vector<Tensor> enqueue(std::span<const Tensor> inputs, Stream stream);
  void enqueue(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Stream stream);

  /// Returns to the initial state. Random operators go on as after `runs` runs with this seed.
  void reset(std::uint64_t seed, std::int64_t runs);

 private:
  struct StateBuffers {
    Tensor initial;
    Tensor current;
    Tensor next;
  };

  /// The addresses of a caller's tensor.
  struct Extent {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    const TensorInfo* output = nullptr;  ///< null for an input
  };

  bool are_like_the_last(std::span<const Tensor> inputs) const;
  void select(std::span<const Tensor> inputs);
  void adopt(std::shared_ptr<const Lowering> lowering);
  void run_whole(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Timeline* timeline);
  std::vector<Tensor> run_in_stages(std::span<const Tensor> inputs, Timeline* timeline);

  /// Selects for inputs that are on the accelerator, and tells whether the host could keep out of their run.
  bool select_on_device(std::span<const Tensor> inputs);
  std::vector<Tensor> run_on_copies(std::span<const Tensor> inputs, Stream stream);
  void check_apart(std::span<const Tensor> inputs, std::span<const Tensor> outputs);
  /// The last step of a run, so that one which fails leaves the state as it was.
  void advance_states();
  void check_output(std::span<const Tensor> outputs, std::size_t index, DType dtype,
                    const Shape& shape) const;

  std::shared_ptr<const Network> network_;
  Workspace workspace_;
  std::vector<ResultShelf> shelves_;  ///< by output
  std::shared_ptr<const Lowering> lowering_;
  /// One of these runs the lowering.
  std::unique_ptr<StageRunner> whole_;
  std::unique_ptr<RoutineRunner> in_stages_;

  // The last selection, which holds while `selected_` does.
  bool selected_ = false;
  std::vector<FixedType> input_types_;
  std::vector<std::pair<std::size_t, Tensor>> deciding_values_;
  Bindings bindings_;
  const StagePlan* plan_ = nullptr;

  /// By name, so that state outlasts a change of lowering.
  std::map<std::string, StateBuffers, std::less<>> all_states_;
  std::vector<StateBuffers*> states_;
  Tensor random_key_;

  std::vector<const std::byte*> reads_;
  std::vector<std::byte*> writes_;
  std::vector<Extent> extents_;  ///< kept so that a run does not allocate
};

}  // namespace strop
