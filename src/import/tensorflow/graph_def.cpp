#include "import/tensorflow/graph_def.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "import/common/rebatch.h"
#include "import/tensorflow/inputs.h"
#include "import/tensorflow/lowering.h"
#include "import/tensorflow/operators.h"
#include "import/tensorflow/signatures.h"
#include "reference/evaluate.h"

namespace strop::tensorflow {
namespace {

const PartialShape* placeholder_shape(const NodeDef& node) {
  return is_placeholder(node.operation) ? find_attribute<PartialShape>(node, "shape") : nullptr;
}

/// Early versions of TensorFlow wrote any shape that was not fully known like a scalar's. Freezing often
/// drops the version, but one placeholder with an open shape shows a later writer too.
bool tells_scalars_from_unknowns(const GraphDef& graph) {
  constexpr std::int64_t kFirstVersion = 22;
  return graph.producer >= kFirstVersion || std::ranges::any_of(graph.nodes, [](const NodeDef& node) {
           const PartialShape* shape = placeholder_shape(node);
           return shape != nullptr && (!shape->sizes || std::ranges::count(*shape->sizes, -1) > 0);
         });
}

/// Whether a node that nothing reads is a result, rather than a leftover of training or control flow.
bool can_be_result(const Wiring& wiring, int number) {
  static const std::set<std::string_view> leftovers = {"Assert",
                                                       "Const",
                                                       "Enter",
                                                       "Exit",
                                                       "NextIteration",
                                                       "NoOp",
                                                       "PlaceholderWithDefault",
                                                       "PrintV2",
                                                       "Switch",
                                                       "TensorArrayCloseV3"};
  const std::string_view operation = without_ref(wiring.node(number).operation);
  if (leftovers.contains(operation) || is_placeholder(operation) || operation.ends_with("Summary")) {
    return false;
  }
  const bool is_pivot =
      operation == "Identity" && wiring.node(wiring.input(number, 0).node).operation == "Switch";
  return !is_pivot;
}

/// The tensors that no node reads.
std::vector<std::string> unread_tensors(const GraphDef& graph) {
  const Wiring wiring(graph.nodes, {});
  std::vector<bool> is_read(wiring.size());
  for (int node = 0; node < wiring.size(); ++node) {
    for (const Edge input : wiring.inputs(node)) {
      is_read[input.node] = true;
    }
    for (const int input : wiring.control_inputs(node)) {
      is_read[input] = true;
    }
  }
  std::vector<std::string> names;
  for (int number = 0; number < wiring.size(); ++number) {
    const NodeDef& node = wiring.node(number);
    const int count = !is_read[number] && can_be_result(wiring, number) ? result_count(node) : 0;
    for (int output = 0; output < count; ++output) {
      names.push_back(output == 0 ? node.name : fmt::format("{}:{}", node.name, output));
    }
    require_node_count(std::ssize(names));
  }
  return names;
}

/// The part of a graph between the tensors that a request feeds and those that it fetches.
class Excerpt {
 public:
  Excerpt(const GraphDef& graph, const ImportRequest& request, std::vector<std::string> outputs)
      : graph_(graph),
        request_(request),
        outputs_(std::move(outputs)),
        candidates_(feedable_tensors()),
        wiring_(graph.nodes, candidates_) {
    std::vector<Edge> wanted;
    for (const std::string& name : outputs_) {
      wanted.push_back(wiring_.find(name));
    }
    schedule_ = make_schedule(wiring_, wanted);
  }

  Interface interface() const {
    Interface interface;
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      if (is_input(i)) {
        interface.inputs.push_back(declare(candidates_[i]));
      }
    }
    for (const std::string& name : outputs_) {
      const Edge edge = wiring_.find_producer(name);
      interface.outputs.push_back({name, output_type(wiring_.node(edge.node), edge.output)});
    }
    return interface;
  }

  Graph lower() const {
    require_supported(graph_, wiring_, schedule_, request_.plugins);
    Graph graph;
    Builder builder(graph, reference::evaluate);
    std::vector<Value*> given(candidates_.size());
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      if (is_input(i)) {
        given[i] = add_input(builder, declare(candidates_[i]), request_);
      }
    }
    const std::vector<Value*> results =
        lower_schedule(builder, graph_, wiring_, schedule_, given, request_.plugins);
    for (std::size_t i = 0; i < results.size(); ++i) {
      graph.add_output(outputs_[i], results[i]);
    }
    graph.remove_unused();
    return graph;
  }

 private:
  /// The placeholders, and then the other tensors that the request gives shapes for.
  std::vector<std::string> feedable_tensors() const {
    std::vector<std::string> names;
    for (const NodeDef& node : graph_.nodes) {
      if (is_placeholder(node.operation)) {
        names.push_back(node.name);
      }
    }
    for (const auto& entry : request_.shapes) {
      if (std::ranges::find(names, short_name(entry.first)) == names.end()) {
        names.emplace_back(short_name(entry.first));
      }
    }
    return names;
  }

  bool is_input(std::size_t candidate) const {
    return schedule_.needed.contains(wiring_.given(candidate)) ||
           requested_shape(request_, candidates_[candidate]) != nullptr;
  }

  Declaration declare(const std::string& tensor) const {
    const Edge edge = wiring_.find_producer(tensor);
    const NodeDef& node = wiring_.node(edge.node);
    Declaration declaration = {tensor, output_type(node, edge.output)};
    const auto* declared = find_attribute<PartialShape>(node, "shape");
    if (const Dims* requested = requested_shape(request_, tensor)) {
      declaration.shape = *requested;
    } else if (declared != nullptr && declared->sizes) {
      const bool can_be_scalar = has_true_scalars_ || declaration.dtype == DType::boolean;
      if (can_be_scalar || !declared->sizes->empty()) {
        declaration.shape = declared_dims(tensor, *declared->sizes, batch_);
      }
    }
    return declaration;
  }

  const GraphDef& graph_;
  const ImportRequest& request_;
  std::vector<std::string> outputs_;
  std::vector<std::string> candidates_;
  Wiring wiring_;
  Schedule schedule_;
  bool has_true_scalars_ = tells_scalars_from_unknowns(graph_);
  Dim batch_ = Dim::size_symbol("batch");
};

class GraphDefModel final : public Model {
 public:
  explicit GraphDefModel(const Bytes& content)
      : graph_(parse_graph_def(content)), outputs_(unread_tensors(graph_)) {
    require(!graph_.nodes.empty(), "the graph has no nodes");
  }

  std::string_view format() const override { return "GraphDef"; }
  std::string canonical_name(std::string_view name) const override { return std::string(short_name(name)); }
  Interface interface(const ImportRequest& request) const override { return excerpt(request).interface(); }

  Graph lower(const ImportRequest& request) const override {
    return lower_for_batch(placeholders(), request,
                           [&](const ImportRequest& own) { return excerpt(own).lower(); });
  }

 private:
  /// Those with a declared shape. Their types play no part.
  std::vector<Declaration> placeholders() const {
    std::vector<Declaration> declarations;
    for (const NodeDef& node : graph_.nodes) {
      const PartialShape* shape = placeholder_shape(node);
      if (shape != nullptr && shape->sizes) {
        declarations.push_back(
            {.name = node.name, .shape = declared_dims(node.name, *shape->sizes, Dim::size_symbol("batch"))});
      }
    }
    return declarations;
  }

  Excerpt excerpt(const ImportRequest& request) const {
    require(!request.outputs.empty() || !outputs_.empty(),
            "the graph has no evident outputs: name the ones wanted");
    return {graph_, request, request.outputs.empty() ? outputs_ : request.outputs};
  }

  GraphDef graph_;
  std::vector<std::string> outputs_;
};

}  // namespace
}  // namespace strop::tensorflow

namespace strop {

std::unique_ptr<Model> open_graph_def(const Bytes& content) {
  return std::make_unique<tensorflow::GraphDefModel>(content);
}

std::vector<std::string> graph_def_operators() {
  std::set<std::string> names = {"Enter",         "Exit",        "LoopCond",      "Merge",
                                 "NextIteration", "Placeholder", "PlaceholderV2", "Switch"};
  for (const auto list : {tensorflow::operation_names, tensorflow::functional_operation_names}) {
    for (const std::string_view name : list()) {
      names.emplace(name);
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace strop
