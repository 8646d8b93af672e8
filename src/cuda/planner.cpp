#include "cuda/planner.h"

#include <algorithm>

#include "base/error.h"
#include "cuda/tactics/map.h"
#include "cuda/tactics/table.h"
#include "plan/describe.h"
#include "plan/producers.h"

namespace strop::cuda {
namespace {

/// A smaller tensor gains no speed from 16 bits, unless a tensor core reads it.
constexpr std::size_t kSmallestNarrowed = 16 << 10;

/// Whether the node's input at this position is an operand of a product.
bool multiplies(const Node& node, std::size_t input) {
  const std::size_t operands = node.as<op::Attention>() != nullptr ? 3 : 2;
  return holds_any<op::Conv, op::ConvTranspose, op::MatMul, op::Attention>(node.op) && input < operands;
}

/// Whether the input is a signal, whose rounding is of a piece with the products'. Masks, coordinates, and
/// whatever becomes an integer or a decision keep all their bits.
bool bears_rounding(const Node& node, std::size_t input) {
  return multiplies(node, input) ||
         holds_any<op::Conv, op::ConvTranspose, op::MatMul, op::Elementwise, op::Pool, op::Normalize,
                   op::Softmax, op::Reduce, op::Resize, op::Pad, op::Gather>(node.op);
}

Memory memory_of(const Buffer& buffer) {
  switch (buffer.kind) {
    case Buffer::Kind::temporary:
      return {Memory::Kind::temporary, buffer.dtype, buffer.bytes};
    case Buffer::Kind::constant:
      return {Memory::Kind::constant, buffer.dtype, buffer.bytes, buffer.constant};
    default:
      return {Memory::Kind::port, buffer.dtype, buffer.bytes};
  }
}

Layer layer_of(const Problem& problem, const Offer& offer) {
  Layer layer = describe(*problem.node, offer.name);
  if (problem.pool != nullptr) {
    const Layer pool = describe(*problem.pool, "");
    layer.name += " + " + pool.name;
    layer.sources.insert(layer.sources.end(), pool.sources.begin(), pool.sources.end());
    layer.outputs = pool.outputs;
    layer.flops += pool.flops;
  }
  layer.precision = offer.precision;
  double weight_bytes = 0;
  for (const auto* operands :
       {&problem.inputs, &problem.epilogue.operands, &problem.pool_epilogue.operands}) {
    for (const Operand& operand : *operands) {
      weight_bytes += operand.is_constant() ? operand.bytes() : 0;
    }
  }
  layer.activation_bytes = static_cast<std::size_t>(problem.bytes() - weight_bytes);
  layer.weight_bytes /= size_of(storage_of(offer.precision)) == 2 ? 2 : 1;
  return layer;
}

/// A layer of copies between the GPU's memory and the host's.
void add_transfers(std::string name, const std::vector<Operand>& from, const std::vector<Operand>& to,
                   Outline& outline) {
  Layer& layer =
      outline.layers.emplace_back(Layer{.name = std::move(name), .type = "Copy", .tactic = "transfer"});
  layer.site = Site::transfer;
  Job job;
  for (std::size_t index = 0; index < from.size(); ++index) {
    if (from[index].size() > 0) {
      add_copy(job, from[index], to[index]);
      layer.activation_bytes += static_cast<std::size_t>(to[index].bytes());
    }
  }
  append(std::move(job).finish(), outline);
}

/// What the steps of each layer touch.
std::vector<BufferUse> uses_by_layer(const Outline& outline) {
  std::vector<BufferUse> uses(outline.layers.size());
  for (const Step& step : outline.steps) {
    std::ranges::copy(step.use.reads, std::back_inserter(uses[step.layer].reads));
    std::ranges::copy(step.use.writes, std::back_inserter(uses[step.layer].writes));
  }
  return uses;
}

}  // namespace

Graph graph_of(const Node& node) {
  Graph graph;
  Node copy = {.id = node.id, .op = node.op, .epilogue = node.epilogue, .sources = node.sources};
  for (const Value* input : node.inputs) {
    copy.inputs.push_back(input->constant ? graph.add_constant(*input->constant)
                                          : graph.add_input("", input->type()));
    copy.inputs.back()->specialized = input->specialized;
  }
  for (Value* output : graph.add_inferred_node(std::move(copy), types_of(node.outputs))->outputs) {
    graph.add_output("", output);
  }
  return graph;
}

Planner::Planner(const Graph& graph, const Chip& chip, const PrecisionPolicy& policy)
    : graph_(graph),
      chip_(chip),
      policy_(policy),
      placement_(place(graph, [](const Node&) { return Access::any; })) {
  std::erase_if(placement_.work,
                [](const Placed& work) { return work.copies.empty() && !has_results(*work.node); });
  std::ranges::transform(placement_.buffers, std::back_inserter(memories_), memory_of);
  choose_storage();
  // A node that a pool joins runs in the pool's place, where the operands of both are ready.
  std::erase_if(placement_.work, [](const Placed& work) {
    return work.copies.empty() && work.node->output()->has_one_use() &&
           work.node->output()->users[0]->inputs[0] == work.node->output() &&
           joins_its_producer(*work.node->output()->users[0]);
  });
  for (const Placed& work : placement_.work) {
    if (work.copies.empty()) {
      add_task(*work.node);
    }
  }
}

Precision Planner::precision_of(const Node* node) const {
  const Precision precision = (node != nullptr ? policy_.of(node->id) : policy_.general).precision;
  const bool needs_ampere = precision == Precision::tf32 || precision == Precision::bf16;
  const bool is_served = precision != Precision::int8 && (!needs_ampere || chip_.architecture >= kAmpere);
  return is_served ? precision : Precision::fp32;
}

/// A temporary has 16 bits if all that touch it permit the same kind.
void Planner::choose_storage() {
  std::vector<std::optional<DType>> permitted(memories_.size());
  std::vector<bool> gains(memories_.size());
  const auto permit = [&](int memory, DType dtype) {
    permitted[memory] = permitted[memory].value_or(dtype) == dtype ? dtype : DType::f32;
  };
  for (const Placed& work : placement_.work) {
    const DType dtype = storage_of(precision_of(work.node));
    for (const Copy& copy : work.copies) {
      permit(copy.from.buffer, dtype);
      permit(copy.to.buffer, dtype);
    }
    if (!work.copies.empty()) {
      continue;
    }
    const Node& node = *work.node;
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const int memory = placement_.layout_of(node.inputs[input]).buffer;
      permit(memory, bears_rounding(node, input) ? dtype : DType::f32);
      gains[memory] = gains[memory] || multiplies(node, input);
    }
    for (const Value* output : node.outputs) {
      permit(placement_.layout_of(output).buffer, bears_rounding(node, 0) ? dtype : DType::f32);
    }
  }
  for (std::size_t index = 0; index < memories_.size(); ++index) {
    Memory& memory = memories_[index];
    if (memory.kind == Memory::Kind::temporary && memory.dtype == DType::f32 &&
        (gains[index] || memory.bytes >= kSmallestNarrowed)) {
      memory.dtype = permitted[index].value_or(DType::f32);
      memory.bytes = memory.bytes / sizeof(float) * size_of(memory.dtype);
    }
  }
}

Operand Planner::operand_of(const Value* value) const {
  const Layout& layout = placement_.layout_of(value);
  Operand operand = {memories_[layout.buffer].dtype, layout, memories_[layout.buffer].kind};
  if (value->constant && value->constant->size() == 1 && value->dtype == DType::f32) {
    operand.literal = value->constant->values<const float>()[0];
  }
  return operand;
}

std::vector<Operand> Planner::operands_of(std::span<Value* const> values) const {
  std::vector<Operand> operands;
  std::ranges::transform(values, std::back_inserter(operands),
                         [&](const Value* value) { return operand_of(value); });
  return operands;
}

Formula Planner::epilogue_of(const Node& node) const {
  return {node.epilogue, operands_of(node.epilogue_inputs()), to_shape(node.output()->shape)};
}

void Planner::add_task(const Node& node) {
  const bool is_joined = joins_its_producer(node);
  const Node& first = is_joined ? *node.inputs[0]->producer : node;
  Task& task = tasks_.emplace_back();
  task.problem = {.node = &first,
                  .chip = &chip_,
                  .precision = precision_of(&first),
                  .inputs = operands_of(first.op_inputs()),
                  .epilogue = epilogue_of(first),
                  .pool = is_joined ? &node : nullptr,
                  .pool_epilogue = is_joined ? epilogue_of(node) : Formula(),
                  .outputs = operands_of(node.outputs)};
  task.offers = offers_for(task.problem);
  if (task.offers.empty()) {
    tasks_.pop_back();
  } else {
    task_numbers_[&node] = tasks_.size() - 1;
  }
}

Outline Planner::outline(std::span<const Offer* const> choices, Backend& host) const {
  Outline outline = {.memories = memories_,
                     .input_count = graph_.inputs().size() + graph_.states().size(),
                     .output_count = graph_.outputs().size() + graph_.states().size()};
  for (const Placed& work : placement_.work) {
    const auto task = task_numbers_.find(work.node);
    if (!work.copies.empty()) {
      add_copies(work, outline);
    } else if (task == task_numbers_.end()) {
      add_host_node(*work.node, host, outline);
    } else {
      add_task_steps(tasks_[task->second].problem, choices[task->second], host, outline);
    }
  }
  link_producers(outline.layers, uses_by_layer(outline), outline.memories.size());
  return outline;
}

void Planner::add_task_steps(const Problem& problem, const Offer* offer, Backend& host,
                             Outline& outline) const {
  if (offer != nullptr) {
    outline.layers.push_back(layer_of(problem, *offer));
    append(with_context(outline.layers.back().name, [&] { return fragment_of(*offer); }), outline);
    return;
  }
  add_host_node(*problem.node, host, outline);
  if (problem.pool != nullptr) {
    add_host_node(*problem.pool, host, outline);
  }
}

void Planner::add_copies(const Placed& work, Outline& outline) const {
  Layer layer = work.node != nullptr ? describe(*work.node, "copy")
                                     : Layer{.name = "outputs", .type = "Copy", .tactic = "copy"};
  layer.flops = 0;
  layer.activation_bytes = 0;
  Job job;
  for (const Copy& copy : work.copies) {
    const auto side = [&](const Layout& layout) {
      return Operand{copy.dtype == DType::f32 ? memories_[layout.buffer].dtype : copy.dtype, layout};
    };
    add_copy(job, side(copy.from), side(copy.to));
    layer.activation_bytes += static_cast<std::size_t>(side(copy.from).bytes() + side(copy.to).bytes());
  }
  outline.layers.push_back(std::move(layer));
  append(std::move(job).finish(), outline);
}

void Planner::add_host_node(const Node& node, Backend& host, Outline& outline) const {
  std::vector<Value*> inputs = node.inputs;
  std::erase_if(inputs, [](const Value* input) { return input->constant.has_value(); });
  const auto on_host = [&](const std::vector<Value*>& values) {
    std::vector<Operand> operands;
    for (const Value* value : values) {
      const Shape shape = to_shape(value->shape);
      operands.push_back({value->dtype, Layout::dense(static_cast<int>(outline.memories.size()), shape)});
      outline.memories.push_back(
          {Memory::Kind::pinned, value->dtype, element_count(shape) * size_of(value->dtype)});
    }
    return operands;
  };
  const std::vector<Operand> host_inputs = on_host(inputs);
  const std::vector<Operand> host_outputs = on_host(node.outputs);
  StepArguments arguments;
  std::ranges::for_each(host_inputs, [&](const Operand& input) { arguments.read(input); });
  std::ranges::for_each(host_outputs, [&](const Operand& output) { arguments.write(output); });
  const std::shared_ptr<const Plan> plan = host.plan(graph_of(node), false);

  add_transfers(node.name() + " (to the host)", operands_of(inputs), host_inputs, outline);
  outline.layers.push_back(describe(node, "cpu " + plan->layers().front().tactic));
  outline.layers.back().site = Site::host;
  append({{}, {std::move(arguments).finish(HostCall{plan, inputs.size()})}}, outline);
  add_transfers(node.name() + " (from the host)", host_outputs, operands_of(node.outputs), outline);
}

Fragment fragment_of(const Offer& offer) {
  Job job;
  offer.prepare(job);
  return std::move(job).finish();
}

}  // namespace strop::cuda
