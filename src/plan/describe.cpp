#include "plan/describe.h"

#include <fmt/core.h>

#include <algorithm>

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

double multiply_adds_of(const Node& node) {
  const auto& in = node.inputs;
  return std::visit(
      Overloaded{
          [&](const op::MatMul&) { return count_of(*node.output()) * last_size(*in[0]); },
          [&](const op::Conv&) { return rows_of(*node.output()) * count_of(*in[1]); },
          [&](const op::IntegerMatMul&) { return count_of(*node.output()) * last_size(*in[0]); },
          [&](const op::IntegerConv&) { return rows_of(*node.output()) * count_of(*in[1]); },
          [&](const op::ConvTranspose&) { return rows_of(*in[0]) * count_of(*in[1]); },
          [&](const op::Recurrent&) { return rows_of(*in[0]) * count_of(*in[1]); },
          [&](const op::Attention&) {
            const auto keys = static_cast<double>(in[1]->shape[in[1]->rank() - 2].value());
            return rows_of(*node.output()) * keys * (last_size(*in[1]) + last_size(*in[2]));
          },
          [](const auto&) { return 0.0; },
      },
      node.op);
}

double flops_of(const Node& node) {
  const double outputs = count_of(*node.output());
  if (const auto* chain = node.as<op::Elementwise>()) {
    return outputs * static_cast<double>(chain->program.instructions.size());
  }
  const double products = 2 * multiply_adds_of(node);
  const bool reads_only_its_results = node.inputs.empty() || holds_any<op::Gather, op::Slice>(node.op);
  const double elements = reads_only_its_results ? outputs : std::max(outputs, count_of(*node.inputs[0]));
  return (products > 0 ? products : elements) +
         outputs * static_cast<double>(node.epilogue.instructions.size());
}

}  // namespace

Layer describe(const Node& node, std::string tactic) {
  Layer layer = {.name = node.name(),
                 .sources = node.sources,
                 .type = std::string(name_of(node.op)),
                 .tactic = std::move(tactic),
                 .flops = flops_of(node),
                 .multiply_adds = multiply_adds_of(node)};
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

bool has_results(const Node& node) {
  return std::ranges::any_of(node.outputs, [](const Value* output) { return count_of(*output) > 0; });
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
