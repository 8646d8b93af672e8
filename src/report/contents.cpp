#include "report/contents.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/convert.h"

namespace strop {
namespace {

bool has_window(const Node& node) {
  return holds_any<op::Conv, op::ConvTranspose, op::IntegerConv, op::Pool>(node.op);
}

/// Follows a port to the nearest window, inwards from an input or back from an output, to see which of its
/// axes are the channels there. Empty if something on the way mixes the axes up.
std::string layout_of(const Value* value, bool is_input) {
  Axes port_axes(value->rank());
  std::iota(port_axes.begin(), port_axes.end(), 0);
  const auto next_node = [&] {
    return is_input ? (value->users.empty() ? nullptr : value->users[0]) : value->producer;
  };
  for (const Node* node = next_node(); node != nullptr && !node->inputs.empty(); node = next_node()) {
    if (has_window(*node)) {
      const std::string spatial = value->rank() <= 5 ? std::string("DHW").substr(5 - value->rank()) : "...";
      if (port_axes.back() == value->rank() - 1) {
        return "N" + spatial + "C";
      }
      return port_axes.back() == 1 ? "NC" + spatial : "";
    }
    if (const auto* transpose = node->as<op::Transpose>()) {
      const Axes before = port_axes;
      for (int axis = 0; axis < value->rank(); ++axis) {
        const int source = transpose->permutation[axis];
        port_axes[is_input ? axis : source] = before[is_input ? source : axis];
      }
    } else if (node->as<op::Reshape>() != nullptr) {
      // A single channel changes places without a Transpose.
      const Dims& port_side = value->shape;
      const Dims& window_side = is_input ? node->output()->shape : node->inputs[0]->shape;
      if (port_side.size() != window_side.size() || port_side.size() < 3 || port_side[1] != 1 ||
          window_side.back() != 1) {
        break;
      }
      std::rotate(port_axes.begin() + 1, port_axes.begin() + 2, port_axes.end());
    } else if (!holds_any<op::Apply, op::Elementwise, op::IntegerElementwise, op::Quantize, op::Cast, op::Pad,
                          op::Concat, op::Slice, op::Resize>(node->op)) {
      break;
    }
    value = is_input ? node->output() : node->inputs[0];
    if (value->rank() != std::ssize(port_axes)) {
      break;
    }
  }
  return "";
}

struct Census {
  std::map<std::string_view, int> operators;
  std::set<const std::byte*> weights;
  std::int64_t parameters = 0;

  void add(const Graph& graph) {
    for (const Node* node : graph.nodes()) {
      ++operators[name_of(node->op)];
      for (const Value* input : node->inputs) {
        const bool is_weight = input->constant && is_float(input->dtype) && input->constant->size() > 1;
        if (is_weight && weights.insert(input->constant->data()).second) {
          parameters += input->constant->size();
        }
      }
      for (const Graph* subgraph : subgraphs_of(node->op)) {
        add(*subgraph);
      }
    }
  }
};

void append_item(std::string& list, const std::string& item) {
  list += (list.empty() ? "" : ", ") + item;
}

}  // namespace

std::string format_contents(const Graph& graph) {
  std::string layouts;
  for (const bool is_input : {true, false}) {
    for (const Port& port : is_input ? graph.inputs() : graph.outputs()) {
      if (const std::string layout = layout_of(port.value, is_input); !layout.empty()) {
        append_item(layouts, fmt::format("{} is {}", port.name, layout));
      }
    }
  }
  Census census;
  census.add(graph);
  std::string operators;
  for (const auto& [name, count] : census.operators) {
    append_item(operators, fmt::format("{} {}", count, name));
  }
  return fmt::format("{}Operators, once fused: {}\nParameters: {}\n",
                     layouts.empty() ? "" : "Layouts: " + layouts + "\n",
                     operators.empty() ? "none" : operators, census.parameters);
}

}  // namespace strop
