#include "engine/runner.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"

namespace strop {
namespace {

void copy_elements(const Tensor& from, const Tensor& to) {
  std::copy_n(from.data(), from.byte_size(), to.data());
}

std::string describe_inputs(const Ports& ports, std::span<const Tensor> inputs) {
  std::string text;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    text += fmt::format("{}{} is {}", index == 0 ? ", where " : " and ", ports.inputs[index].name,
                        to_string(inputs[index].shape()));
  }
  return text;
}

}  // namespace

Runner::Runner(std::shared_ptr<const Network> network)
    : network_(std::move(network)),
      shelves_(network_->ports().outputs.size()),
      random_key_(Tensor::zeros(DType::i64, {2})) {}

std::vector<Tensor> Runner::run(std::span<const Tensor> inputs, Timeline* timeline) {
  select(inputs);
  std::vector<Tensor> outputs;
  if (in_stages_) {
    outputs = run_in_stages(inputs, timeline);
    std::ranges::transform(outputs, outputs.begin(), &Tensor::clone);
  } else {
    const std::size_t count = plan_->outputs.size() - states_.size();
    outputs.reserve(count);
    for (const FixedType& type : std::span(plan_->outputs).first(count)) {
      outputs.push_back(shelves_[outputs.size()].take(type.dtype, type.shape));
    }
    run_whole(inputs, outputs, timeline);
  }
  advance_states();
  return outputs;
}

void Runner::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  check_apart(inputs, outputs);
  const std::size_t count = outputs.size();
  select(inputs);
  if (in_stages_) {
    const std::vector<Tensor> results = run_in_stages(inputs, nullptr);
    for (std::size_t index = 0; index < count; ++index) {
      check_output(outputs, index, results[index].dtype(), results[index].shape());
      copy_elements(results[index], outputs[index]);
    }
  } else {
    for (std::size_t index = 0; index < count; ++index) {
      check_output(outputs, index, plan_->outputs[index].dtype, plan_->outputs[index].shape);
    }
    run_whole(inputs, outputs, nullptr);
  }
  advance_states();
}

void Runner::reset(std::uint64_t seed, std::int64_t runs) {
  const std::span<std::int64_t> key = random_key_.values<std::int64_t>();
  key[0] = static_cast<std::int64_t>(seed);
  key[1] = runs;
  for (const auto& [name, state] : all_states_) {
    copy_elements(state.initial, state.current);
  }
}

bool Runner::are_like_the_last(std::span<const Tensor> inputs) const {
  const auto is_unchanged = [&](const std::pair<std::size_t, Tensor>& deciding) {
    const Tensor& last = deciding.second;
    return std::equal(last.data(), last.data() + last.byte_size(), inputs[deciding.first].data());
  };
  return selected_ && std::ranges::equal(input_types_, inputs, &FixedType::describes) &&
         std::ranges::all_of(deciding_values_, is_unchanged);
}

void Runner::select(std::span<const Tensor> inputs) {
  if (are_like_the_last(inputs)) {
    return;
  }
  selected_ = false;
  network_->ports().check(inputs);
  with_context(network_->origin().name + describe_inputs(network_->ports(), inputs), [&] {
    Selection selection = network_->select(inputs);
    if (selection.lowering != lowering_) {
      adopt(std::move(selection.lowering));
    }
    bindings_ = std::move(selection.bindings);
    deciding_values_.clear();
    for (const std::size_t index : selection.deciding_inputs) {
      deciding_values_.emplace_back(index, inputs[index].clone());
    }
    plan_ = whole_ ? &whole_->select(bindings_) : nullptr;
  });

  input_types_.clear();
  for (const Tensor& input : inputs) {
    if (plan_ != nullptr) {
      plan_->check_input(input_types_.size(), input);
    }
    input_types_.push_back({input.dtype(), input.shape()});
  }
  selected_ = true;
}

void Runner::adopt(std::shared_ptr<const Lowering> lowering) {
  // Runners go before the lowering that they refer to.
  whole_.reset();
  in_stages_.reset();
  lowering_.reset();

  const Graph& graph = lowering->graph();
  require(graph.outputs().size() == network_->ports().outputs.size(),
          "the graph does not have the model's outputs");
  states_.clear();
  std::set<std::string_view> names;
  for (const State& state : graph.states()) {
    const Tensor& initial = state.name == kRandomKey ? random_key_ : state.initial;
    const FixedType type = {state.initial.dtype(), state.initial.shape()};
    require(type.describes(initial), "the state '{}' has the wrong type", state.name);
    const auto [found, is_new] = all_states_.try_emplace(state.name);
    StateBuffers& buffers = found->second;
    require(names.insert(state.name).second, "two states are named '{}'", state.name);
    if (is_new || !type.describes(buffers.current)) {
      buffers = {.initial = initial, .current = initial.clone(), .next = initial.clone()};
    }
    states_.push_back(&buffers);
  }
  reads_.resize(graph.inputs().size() + states_.size());
  writes_.resize(graph.outputs().size() + states_.size());

  if (const Stage* stage = lowering->routine.only_stage()) {
    whole_ = std::make_unique<StageRunner>(*stage, workspace_);
  } else {
    in_stages_ = std::make_unique<RoutineRunner>(lowering->routine, workspace_);
  }
  lowering_ = std::move(lowering);
}

void Runner::run_whole(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Timeline* timeline) {
  std::ranges::transform(inputs, reads_.begin(), &Tensor::data);
  std::ranges::transform(outputs, writes_.begin(), &Tensor::data);
  for (std::size_t index = 0; index < states_.size(); ++index) {
    reads_[inputs.size() + index] = states_[index]->current.data();
    writes_[outputs.size() + index] = states_[index]->next.data();
  }
  with_context(network_->origin().name, [&] { whole_->run(reads_, writes_, timeline); });
}

std::vector<Tensor> Runner::run_in_stages(std::span<const Tensor> inputs, Timeline* timeline) {
  std::vector<Tensor> arguments(inputs.begin(), inputs.end());
  for (const StateBuffers* state : states_) {
    arguments.push_back(state->current);
  }
  std::vector<Tensor> results =
      with_context(network_->origin().name, [&] { return in_stages_->run(arguments, bindings_, timeline); });
  const std::size_t output_count = results.size() - states_.size();
  for (std::size_t index = 0; index < states_.size(); ++index) {
    const Tensor& next = results[output_count + index];
    require(next.shape() == states_[index]->next.shape(), "a run changes the shape of a state");
    copy_elements(next, states_[index]->next);
  }
  results.resize(output_count);
  return results;
}

void Runner::check_apart(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  const std::vector<TensorInfo>& ports = network_->ports().outputs;
  require(outputs.size() == ports.size(), "{} outputs are given, but the model has {}", outputs.size(),
          ports.size());
  extents_.clear();
  const auto add = [&](const Tensor& tensor, const TensorInfo* output) {
    if (const auto begin = reinterpret_cast<std::uintptr_t>(tensor.data()); tensor.size() > 0) {
      extents_.push_back({begin, begin + tensor.byte_size(), output});
    }
  };
  for (const Tensor& input : inputs) {
    add(input, nullptr);
  }
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    add(outputs[index], &ports[index]);
  }
  std::ranges::sort(extents_, {}, &Extent::begin);
  Extent furthest;
  for (const Extent& extent : extents_) {
    const TensorInfo* const output = extent.output != nullptr ? extent.output : furthest.output;
    if (extent.begin < furthest.end && output != nullptr) {
      fail("output '{}' shares memory with an input or another output", output->name);
    }
    furthest = extent.end > furthest.end ? extent : furthest;
  }
}

void Runner::advance_states() {
  for (StateBuffers* state : states_) {
    std::swap(state->current, state->next);
  }
}

void Runner::check_output(std::span<const Tensor> outputs, std::size_t index, DType dtype,
                          const Shape& shape) const {
  const Tensor& given = outputs[index];
  if (given.dtype() != dtype || given.shape() != shape) {
    fail("output '{}' is {} {}, but the tensor given for it is {} {}", network_->ports().outputs[index].name,
         name_of(dtype), to_string(shape), name_of(given.dtype()), to_string(given.shape()));
  }
}

}  // namespace strop
