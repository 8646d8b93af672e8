#include "import/uff/uff.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "import/common/movement.h"
#include "import/common/rebatch.h"
#include "import/common/unsupported.h"
#include "import/tensorflow/inputs.h"
#include "import/tensorflow/signatures.h"
#include "import/tensorflow/wiring.h"
#include "import/uff/meta_graph.h"
#include "import/uff/operations.h"
#include "reference/evaluate.h"

namespace strop::uff {
namespace {

using compose::Channels;
using tensorflow::describe;
using tensorflow::Edge;
using tensorflow::find_attribute;
using tensorflow::NodeDef;

constexpr std::size_t kImageRank = 4;

Dims with_channels_first(Dims shape) {
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return shape;
}

bool may_match(const Dims& a, const Dims& b) {
  const auto may_be_equal = [](const Dim& x, const Dim& y) { return is_equal(x, y) != false; };
  return std::equal(a.begin() + 1, a.end(), b.begin() + 1, b.end(), may_be_equal);
}

/// An Input node. TensorRT's buffers are channels first and have rank 4, whatever the graph's tensor is like.
struct Input {
  std::optional<Dims> own_shape;  ///< TensorFlow's
  bool is_channels_last = false;

  std::optional<Dims> buffer_shape() const {
    const bool is_image = own_shape && own_shape->size() >= kImageRank;
    return is_image && is_channels_last ? with_channels_first(*own_shape) : own_shape;
  }

  /// The graph's tensor, from the caller's.
  Value* from_buffer(Builder& b, Value* buffer) const {
    if (own_shape && own_shape->size() != buffer->shape.size()) {
      Dims shape = *own_shape;
      shape.front() = compose::size_at(buffer, 0);
      std::replace_if(
          shape.begin() + 1, shape.end(), [](const Dim& size) { return !size.is_constant(); }, -1);
      return compose::reshape_inferring(b, buffer, shape);
    }
    if (!is_channels_last || buffer->shape.size() < kImageRank) {
      return buffer;
    }
    const bool fits_only_as_it_is = own_shape && may_match(*own_shape, buffer->shape) &&
                                    !may_match(with_channels_first(*own_shape), buffer->shape);
    return fits_only_as_it_is ? buffer : b.move_axis(buffer, 1, -1);
  }
};

class UffModel final : public Model {
 public:
  explicit UffModel(const Bytes& content) : nodes_(parse_meta_graph(content)), wiring_(nodes_, {}) {
    // In the order of MarkOutput's numbers.
    std::map<std::pair<std::size_t, std::string>, std::string> marked;
    for (int node = 0; node < wiring_.size(); ++node) {
      if (nodes_[node].operation == "MarkOutput") {
        marked[{nodes_[node].name.size(), nodes_[node].name}] = nodes_[wiring_.input(node, 0).node].name;
      }
    }
    for (const auto& entry : marked) {
      outputs_.push_back(entry.second);
    }
    const std::vector<std::optional<Channels>> awaited = awaited_channels();
    for (int node = 0; node < wiring_.size(); ++node) {
      if (nodes_[node].operation == "Input") {
        // A graph that says nothing has TensorFlow's usual layout.
        inputs_[node] = {own_shape(nodes_[node]), awaited[node] != Channels::first};
      }
    }
  }

  std::string_view format() const override { return "UFF"; }
  std::string canonical_name(std::string_view name) const override {
    return std::string(tensorflow::short_name(name));
  }

  Interface interface(const ImportRequest& request) const override {
    Interface interface;
    for (const int node : fed_nodes(request, needed_nodes(request))) {
      interface.inputs.push_back(declare(node, request));
    }
    for (const std::string& name : output_names(request)) {
      interface.outputs.push_back({.name = name});
    }
    return interface;
  }

  Graph lower(const ImportRequest& request) const override {
    std::vector<Declaration> declared;
    for (const auto& entry : inputs_) {
      declared.push_back(declare(entry.first, {}));
    }
    return lower_for_batch(declared, request, [&](const ImportRequest& own) { return lower_nodes(own); });
  }

 private:
  std::optional<Dims> own_shape(const NodeDef& input) const {
    const auto* sizes = find_attribute<Shape>(input, "shape");
    return sizes != nullptr && !sizes->empty()
               ? std::optional(tensorflow::declared_dims(input.name, *sizes, batch_))
               : std::nullopt;
  }

  /// For each node, what the nearest node after it with a layout says, or the first of the nearest. A graph
  /// that first transposes its input has arranged for that itself.
  std::vector<std::optional<Channels>> awaited_channels() const {
    std::vector<std::optional<Channels>> awaited(nodes_.size());
    std::set<int> reached;
    for (int node = 0; node < wiring_.size(); ++node) {
      awaited[node] = stated_channels(nodes_[node]);
      if (!awaited[node] && nodes_[node].operation == "Transpose") {
        awaited[node] = Channels::first;
      }
      if (awaited[node]) {
        reached.insert(node);
      }
    }
    while (!reached.empty()) {
      for (const int reader : std::exchange(reached, {})) {
        for (const Edge input : wiring_.inputs(reader)) {
          if (!awaited[input.node]) {
            awaited[input.node] = awaited[reader];
            reached.insert(input.node);
          }
        }
      }
    }
    return awaited;
  }

  const std::vector<std::string>& output_names(const ImportRequest& request) const {
    require(!request.outputs.empty() || !outputs_.empty(), "the file marks no outputs: name the ones wanted");
    return request.outputs.empty() ? outputs_ : request.outputs;
  }

  /// The nodes that the outputs need, each after its inputs.
  std::vector<int> needed_nodes(const ImportRequest& request) const {
    std::vector<int> roots;
    for (const std::string& name : output_names(request)) {
      roots.push_back(wiring_.find(name).node);
    }
    const auto inputs = [&](int node) {
      return tensorflow::requested_shape(request, nodes_[node].name) != nullptr
                 ? std::vector<int>{}
                 : tensorflow::nodes_of(wiring_.inputs(node));
    };
    return tensorflow::post_order(roots, inputs,
                                  [&](int node) { fail("{} depends on itself", describe(nodes_[node])); });
  }

  /// The needed Inputs, and the nodes that the request gives shapes for.
  std::set<int> fed_nodes(const ImportRequest& request, const std::vector<int>& needed) const {
    std::set<int> fed;
    std::ranges::copy_if(needed, std::inserter(fed, fed.end()),
                         [&](int node) { return inputs_.contains(node); });
    for (const auto& entry : request.shapes) {
      fed.insert(wiring_.find(entry.first).node);
    }
    return fed;
  }

  Declaration declare(int number, const ImportRequest& request) const {
    const NodeDef& node = nodes_[number];
    const Dims* requested = tensorflow::requested_shape(request, node.name);
    return {node.name, tensorflow::output_type(node, 0),
            requested != nullptr ? *requested : inputs_.at(number).buffer_shape()};
  }

  void require_supported(const std::vector<int>& needed, const std::set<int>& fed,
                         const Plugins& plugins) const {
    UnsupportedNodes unsupported;
    for (const int number : needed) {
      const NodeDef& node = nodes_[number];
      if (!fed.contains(number) && !is_supported(node, plugins)) {
        const bool is_plug_in = node.operation.ends_with("_TRT");
        unsupported.add(
            node.name, node.operation, "",
            is_plug_in ? "a TensorRT plug-in; read the frozen graph that the file was made from" : "");
      }
    }
    unsupported.fail_if_any();
  }

  Graph lower_nodes(const ImportRequest& request) const {
    const std::vector<int> needed = needed_nodes(request);
    const std::set<int> fed = fed_nodes(request, needed);
    require_supported(needed, fed, request.plugins);

    Graph graph;
    Builder builder(graph, reference::evaluate);
    std::vector<Value*> values(nodes_.size());
    const auto lower_one = [&](int node, const auto& compute) {
      builder.set_sources({nodes_[node].name});
      values[node] = with_context(describe(nodes_[node]), compute);
    };
    for (const int node : fed) {
      Value* buffer = tensorflow::add_input(builder, declare(node, request), request);
      lower_one(node, [&] {
        return inputs_.contains(node) ? inputs_.at(node).from_buffer(builder, buffer) : buffer;
      });
    }
    for (const int node : needed) {
      if (!fed.contains(node)) {
        std::vector<Value*> inputs;
        for (const Edge input : wiring_.inputs(node)) {
          inputs.push_back(values[input.node]);
        }
        lower_one(node, [&] { return lower_node(builder, nodes_[node], inputs, request.plugins); });
      }
    }
    for (const std::string& name : output_names(request)) {
      graph.add_output(name, values[wiring_.find(name).node]);
    }
    graph.remove_unused();
    return graph;
  }

  std::vector<NodeDef> nodes_;
  tensorflow::Wiring wiring_;
  Dim batch_ = Dim::size_symbol("batch");
  std::map<int, Input> inputs_;  ///< by node
  std::vector<std::string> outputs_;
};

}  // namespace
}  // namespace strop::uff

namespace strop {

std::unique_ptr<Model> open_uff(const Bytes& content) {
  return std::make_unique<uff::UffModel>(content);
}

std::vector<std::string> uff_operators() {
  const std::vector<std::string_view> names = uff::operation_names();
  std::set<std::string> sorted(names.begin(), names.end());
  sorted.insert("Input");
  return {sorted.begin(), sorted.end()};
}

}  // namespace strop
