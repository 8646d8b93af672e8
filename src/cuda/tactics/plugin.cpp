// A plug-in's CUDA kernel. Without one, its node is the CPU's.

#include <memory>

#include "cuda/tactics/map.h"
#include "cuda/tactics/table.h"
#include "graph/plugin_call.h"

namespace strop::cuda {
namespace {

/// A plug-in takes dense tensors of the model's own types, at addresses that never change.
bool suits_plugin(const Operand& operand, const Value& value) {
  return operand.kind != Memory::Kind::port && operand.dtype == value.dtype && operand.layout.offset == 0 &&
         permits(Access::dense, operand.layout);
}

void prepare_plugin(const Problem& problem, Job& job) {
  const Node& node = *problem.node;
  StepArguments arguments;
  for (std::size_t index = 0; index < node.inputs.size(); ++index) {
    Operand input = problem.inputs[index];
    if (!suits_plugin(input, *node.inputs[index])) {
      input = job.temporary(node.inputs[index]->dtype, input.shape());
      add_copy(job, problem.inputs[index], input);
    }
    arguments.read(input);
  }
  std::vector<std::pair<Operand, Operand>> later_copies;
  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    Operand output = problem.outputs[index];
    if (!suits_plugin(output, *node.outputs[index])) {
      output = job.temporary(node.outputs[index]->dtype, output.shape());
      later_copies.emplace_back(output, problem.outputs[index]);
    }
    arguments.write(output);
  }

  const auto call = std::make_shared<const PluginCall>(*node.as<op::Custom>(), node.op_inputs());
  const auto enqueue = [call](std::span<std::byte* const> at, Stream stream) { call->enqueue(at, stream); };
  job.add(std::move(arguments).finish(LibraryCall{enqueue}));
  for (const auto& [from, to] : later_copies) {
    add_copy(job, from, to);
  }
}

}  // namespace

std::vector<Offer> offer_plugin(const Problem& problem) {
  const auto* custom = problem.node->as<op::Custom>();
  if (custom == nullptr || custom->code == nullptr || custom->code->cuda == nullptr) {
    return {};
  }
  return {{.name = "plugin", .prepare = [&problem](Job& job) { prepare_plugin(problem, job); }}};
}

}  // namespace strop::cuda
