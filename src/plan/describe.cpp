#include "plan/describe.h"

#include <fmt/core.h>

#include "base/overloaded.h"

namespace strop {
namespace {

double count_of(const Value& value) {
  return static_cast<double>(element_count(to_shape(value.shape)));
}

double last_size(const Value& value) {
  return static_cast<double>(value.shape.back().value());
}

double rows_of(const Value& value) {
  return last_size(value) > 0 ? count_of(value) / last_size(value) : 0;
}

double flops_of(const Node& node) {
  const double outputs = count_of(*node.output());
  const auto& in = node.inputs;
  const double own =
      std::visit(Overloaded{
                     [&](const op::MatMul&) { return 2 * outputs * last_size(*in[0]); },
                     [&](const op::Conv&) { return 2 * rows_of(*node.output()) * count_of(*in[1]); },
                     [&](const op::ConvTranspose&) { return 2 * rows_of(*in[0]) * count_of(*in[1]); },
                     [&](const op::Recurrent&) { return 2 * rows_of(*in[0]) * count_of(*in[1]); },
                     [&](const op::Attention&) {
                       const auto keys = static_cast<double>(in[1]->shape[in[1]->rank() - 2].value());
                       return 2 * rows_of(*node.output()) * keys * (last_size(*in[1]) + last_size(*in[2]));
                     },
                     [&](const op::Elementwise& chain) {
                       return outputs * static_cast<double>(chain.program.instructions.size());
                     },
                     [&](const op::Gather&) { return outputs; },
                     [&](const op::Slice&) { return outputs; },
                     [&](const auto&) { return in.empty() ? outputs : std::max(outputs, count_of(*in[0])); },
                 },
                 node.op);
  return own + outputs * static_cast<double>(node.epilogue.instructions.size());
}

}  // namespace

Layer describe(const Node& node, std::string tactic) {
  Layer layer = {.name = node.name(),
                 .sources = node.sources,
                 .type = std::string(name_of(node.op)),
                 .tactic = std::move(tactic),
                 .flops = flops_of(node)};
  const auto bytes_of = [](const Value* value) {
    return element_count(to_shape(value->shape)) * size_of(value->dtype);
  };
  for (const Value* input : node.inputs) {
    if (input->constant) {
      layer.weight_bytes += bytes_of(input);
    } else {
      layer.inputs.push_back(input->type());
      layer.activation_bytes += bytes_of(input);
    }
  }
  for (const Value* output : node.outputs) {
    layer.outputs.push_back(output->type());
    layer.activation_bytes += bytes_of(output);
  }
  return layer;
}

std::string signature_of(const Node& node) {
  std::string text = fmt::format("{} [{}]", to_string(node.op), to_string(node.epilogue));
  for (const Value* input : node.inputs) {
    text += fmt::format(" {}{}:{}", input->constant ? "constant " : "", name_of(input->dtype),
                        to_string(to_shape(input->shape)));
  }
  return text;
}

}  // namespace strop
