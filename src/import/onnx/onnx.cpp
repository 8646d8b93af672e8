#include "import/onnx/onnx.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>

#include "import/common/rebatch.h"
#include "import/onnx/scope.h"
#include "reference/evaluate.h"

namespace strop::onnx {
namespace {

/// Gives sizes of one name one symbol, so that lowering knows them equal. Exporters also write one name
/// for every open size, so a name that says nothing, or that an input repeats, promises nothing.
class SizeSymbols {
 public:
  explicit SizeSymbols(const std::vector<ValueInfoProto>& inputs) {
    for (const ValueInfoProto& input : inputs) {
      std::set<std::string_view> own;
      for (const DimensionProto& dimension : input.shape.value_or(std::vector<DimensionProto>())) {
        if (!own.insert(dimension.name).second) {
          meaningless_.insert(dimension.name);
        }
      }
    }
  }

  std::optional<Dims> shape_of(const ValueInfoProto& value) {
    if (!value.shape) {
      return std::nullopt;
    }
    Dims shape;
    for (const DimensionProto& dimension : *value.shape) {
      if (dimension.size >= 0) {
        shape.emplace_back(dimension.size);
      } else if (meaningless_.contains(dimension.name)) {
        shape.push_back(Dim::size_symbol(fmt::format("{}[{}]", value.name, shape.size())));
      } else {
        shape.push_back(
            named_.emplace(dimension.name, Dim::size_symbol(std::string(dimension.name))).first->second);
      }
    }
    return shape;
  }

 private:
  std::set<std::string_view> meaningless_ = {"", "?", "None", "-1", "unk", "unknown"};
  std::map<std::string_view, Dim> named_;
};

template <class Protos>
const typename Protos::value_type* find_named(const Protos& protos, std::string_view name) {
  const auto found = std::ranges::find(protos, name, &Protos::value_type::name);
  return found == protos.end() ? nullptr : &*found;
}

class OnnxModel final : public Model {
 public:
  OnnxModel(const Bytes& content, const std::filesystem::path& path, const std::vector<Bytes>& external)
      : model_(parse_model(content.span)), graph_(model_.graph), tensors_(content, model_, path, external) {
    require(!graph_.outputs.empty(), "this ONNX model has no outputs");
    std::unordered_set<std::string_view> defined;
    for (const TensorProto& initializer : graph_.initializers) {
      defined.insert(initializer.name);
    }
    SizeSymbols symbols(graph_.inputs);
    for (const ValueInfoProto& input : graph_.inputs) {
      if (defined.insert(input.name).second) {
        inputs_.push_back({std::string(input.name), input_dtype(input), symbols.shape_of(input)});
      }
    }
  }

  std::string_view format() const override { return "ONNX"; }

  std::string description() const override {
    std::string text(format());
    if (const auto opset = model_.opsets.find(""); opset != model_.opsets.end()) {
      text += fmt::format(" opset {}", opset->second);
    }
    if (!model_.producer_name.empty()) {
      text += fmt::format(", from {}{}{}", model_.producer_name, model_.producer_version.empty() ? "" : " ",
                          model_.producer_version);
    }
    std::erase_if(text, [](unsigned char letter) { return std::isprint(letter) == 0; });
    return text;
  }

  Interface interface(const ImportRequest& request) const override {
    Interface result = {.inputs = inputs_for(request)};
    for (const std::string_view name : outputs_for(request)) {
      result.outputs.push_back({std::string(name), declared_dtype(name).value_or(DType::f32)});
    }
    return result;
  }

  Graph lower(const ImportRequest& request) const override {
    return lower_for_batch(inputs_, request,
                           [this](const ImportRequest& own) { return lower_as_asked(own); });
  }

  std::vector<Bytes> external_data() const override { return tensors_.external_files(); }

 private:
  static DType input_dtype(const ValueInfoProto& input) {
    require(input.data_type != 0, "input '{}' is not a tensor; only tensors can be fed", input.name);
    return with_context(fmt::format("input '{}'", input.name), [&] { return dtype_from(input.data_type); });
  }

  /// Fails on a name that the graph lacks.
  void require_tensor(std::string_view name) const {
    const auto makes_it = [&](const NodeProto& node) { return std::ranges::count(node.outputs, name) > 0; };
    if (find_named(graph_.inputs, name) || find_named(graph_.initializers, name) ||
        std::ranges::any_of(graph_.nodes, makes_it)) {
      return;
    }
    const auto listed = [](const auto& ports) {
      std::string names;
      for (const auto& port : ports) {
        names += fmt::format("{}'{}'", names.empty() ? "" : ", ", port.name);
      }
      return names;
    };
    fail("the model has no tensor '{}'; its inputs are {} and its outputs {}", name, listed(inputs_),
         listed(graph_.outputs));
  }

  std::optional<DType> declared_dtype(std::string_view name) const {
    if (const TensorProto* initializer = find_named(graph_.initializers, name)) {
      return dtype_from(initializer->data_type);
    }
    for (const auto* declarations : {&graph_.outputs, &graph_.value_infos}) {
      if (const ValueInfoProto* value = find_named(*declarations, name); value && value->data_type != 0) {
        return dtype_from(value->data_type);
      }
    }
    return std::nullopt;
  }

  /// The type of an inner tensor. What feeds it may be the very part that cannot be lowered.
  DType inner_dtype(const std::string& name) const {
    if (const std::optional<DType> declared = declared_dtype(name)) {
      return *declared;
    }
    try {
      return lower_as_asked({.outputs = {name}}).outputs().front().value->dtype;
    } catch (const std::exception&) {
      return DType::f32;
    }
  }

  Names outputs_for(const ImportRequest& request) const {
    for (const std::string& name : request.outputs) {
      require_tensor(name);
    }
    return request.outputs.empty() ? names_of(graph_.outputs)
                                   : Names(request.outputs.begin(), request.outputs.end());
  }

  Schedule schedule_for(const ImportRequest& request) const {
    Names given;
    for (const auto& [name, shape] : request.shapes) {
      given.emplace_back(name);
    }
    return schedule(graph_, outputs_for(request), given);
  }

  /// The model's inputs, less those that fed only what the request leaves out, and then the inner tensors
  /// that it makes inputs.
  std::vector<Declaration> inputs_for(const ImportRequest& request) const {
    if (request.shapes.empty() && request.outputs.empty()) {
      return inputs_;
    }
    const Schedule part = schedule_for(request);
    const Schedule whole = schedule_for({});
    std::vector<Declaration> inputs;
    for (const Declaration& input : inputs_) {
      if (const auto given = request.shapes.find(input.name); given != request.shapes.end()) {
        require(!input.shape || input.shape->size() == given->second.size(),
                "input '{}' has shape {}, and cannot take {}", input.name,
                to_string(input.shape.value_or(Dims())), to_string(given->second));
        inputs.push_back({input.name, input.dtype, given->second});
      } else if (part.used.contains(input.name) || !whole.used.contains(input.name)) {
        inputs.push_back(input);
      }
    }
    for (const auto& [name, shape] : request.shapes) {
      if (find_named(inputs_, name) == nullptr) {
        require_tensor(name);
        inputs.push_back({name, inner_dtype(name), shape});
      }
    }
    return inputs;
  }

  Graph lower_as_asked(const ImportRequest& request) const {
    const Schedule part = schedule_for(request);
    require_supported(model_, part, request.plugins);
    const std::vector<Declaration> inputs = inputs_for(request);

    Graph graph;
    Builder b(graph, reference::evaluate);
    Scope::Shared shared = {model_, tensors_, request.plugins};
    Scope scope(shared);
    for (const Declaration& input : inputs) {
      if (!input.shape) {
        throw NeedsShapes();
      }
      shared.inputs_are_fixed &= is_constant(*input.shape);
      Value* port = graph.add_input(input.name, {input.dtype, *input.shape});
      const auto known = request.values.find(input.name);
      scope.define(input.name, known != request.values.end() ? b.constant(known->second) : port);
    }
    scope.lower(b, graph_, part);
    for (const std::string_view name : outputs_for(request)) {
      graph.add_output(std::string(name), with_context(fmt::format("output '{}'", name),
                                                       [&] { return scope.find(name).plain(); }));
    }
    graph.remove_unused();
    return graph;
  }

  ModelProto model_;
  const GraphProto& graph_;
  TensorStore tensors_;
  /// Those that no initialiser fills.
  std::vector<Declaration> inputs_;
};

}  // namespace
}  // namespace strop::onnx

std::unique_ptr<strop::Model> strop::open_onnx(const Bytes& content, const std::filesystem::path& path,
                                               const std::vector<Bytes>& external) {
  return std::make_unique<onnx::OnnxModel>(content, path, external);
}
