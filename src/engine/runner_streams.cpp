// A Runner's runs of tensors that are in an accelerator's memory.

#include <algorithm>

#include "base/error.h"
#include "engine/runner.h"

namespace strop {

std::vector<Tensor> Runner::enqueue(std::span<const Tensor> inputs, Stream stream) {
  const Accelerator& accelerator = network_->accelerator();
  std::vector<Tensor> outputs;
  if (select_on_device(inputs)) {
    for (const FixedType& type : plan_->outputs) {
      outputs.push_back(accelerator.new_tensor(type.dtype, type.shape, stream));
    }
    enqueue(inputs, outputs, stream);
    return outputs;
  }
  for (const Tensor& result : run_on_copies(inputs, stream)) {
    outputs.push_back(accelerator.upload(result, stream));
  }
  return outputs;
}

void Runner::enqueue(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Stream stream) {
  const Accelerator& accelerator = network_->accelerator();
  check_apart(inputs, outputs);
  if (select_on_device(inputs)) {
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      check_output(outputs, index, plan_->outputs[index].dtype, plan_->outputs[index].shape);
    }
    std::ranges::transform(inputs, reads_.begin(), &Tensor::data);
    std::ranges::transform(outputs, writes_.begin(), &Tensor::data);
    with_context(network_->origin().name, [&] { whole_->enqueue(reads_, writes_, stream); });
    return;
  }
  const std::vector<Tensor> results = run_on_copies(inputs, stream);
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    check_output(outputs, index, results[index].dtype(), results[index].shape());
    accelerator.copy(results[index].data(), outputs[index].data(), results[index].byte_size(), stream);
  }
}

bool Runner::select_on_device(std::span<const Tensor> inputs) {
  if (!deciding_values_.empty() || !are_like_the_last(inputs)) {
    network_->ports().check(inputs);
    if (!network_->is_one_plan(inputs)) {
      return false;
    }
    selected_ = false;
    select(inputs);
  }
  return plan_ != nullptr && states_.empty();
}

std::vector<Tensor> Runner::run_on_copies(std::span<const Tensor> inputs, Stream stream) {
  std::vector<Tensor> copies;
  for (const Tensor& input : inputs) {
    copies.emplace_back(input.dtype(), input.shape());
    network_->accelerator().copy(input.data(), copies.back().data(), input.byte_size(), stream);
  }
  return run(copies);
}

}  // namespace strop
