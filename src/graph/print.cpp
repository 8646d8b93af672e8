// A graph as text, which graph/graph.h declares.

#include <fmt/core.h>

#include "base/convert.h"
#include "graph/graph.h"

namespace strop {
namespace {

std::string constant_text(const Value& value, const Tensor& content) {
  return content.rank() == 0 ? fmt::format("{:g}", to_vector<double>(content)[0]) : to_string(value.type());
}

void print_graph(const Graph& graph, const std::string& indent, std::string& text) {
  std::vector<std::string> labels(graph.value_count());
  int count = 0;
  const auto define = [&](const Value* value) {
    labels[value->index] = fmt::format("%{}", count++);
    return labels[value->index] + ": " + to_string(value->type());
  };
  const auto use = [&](const Value* value) {
    return value->constant ? constant_text(*value, *value->constant) : labels[value->index];
  };
  const auto list = [](const std::vector<Value*>& values, const auto& item) {
    std::string items;
    for (const Value* value : values) {
      items += (items.empty() ? "" : ", ") + item(value);
    }
    return items;
  };

  for (const Port& input : graph.inputs()) {
    text += fmt::format("{}{} = input '{}'\n", indent, define(input.value), input.name);
  }
  for (const State& state : graph.states()) {
    text += fmt::format("{}{} = state '{}'\n", indent, define(state.current), state.name);
  }
  for (const Node* node : graph.nodes()) {
    text += fmt::format("{}{} = {}({})", indent, list(node->outputs, define), describe(node->op),
                        list(node->inputs, use));
    text += node->epilogue.empty() ? "" : " then " + to_string(node->epilogue);
    text += node->sources.empty() ? "\n" : "  # " + node->name() + "\n";
    for (const Graph* subgraph : subgraphs_of(node->op)) {
      text += indent + "{\n";
      print_graph(*subgraph, indent + "  ", text);
      text += indent + "}\n";
    }
  }
  for (const Port& output : graph.outputs()) {
    text += fmt::format("{}output '{}' = {}\n", indent, output.name, use(output.value));
  }
  for (const State& state : graph.states()) {
    text += fmt::format("{}next '{}' = {}\n", indent, state.name, use(state.next));
  }
}

}  // namespace

std::string to_string(const Graph& graph) {
  std::string text;
  print_graph(graph, "", text);
  return text;
}

}  // namespace strop
