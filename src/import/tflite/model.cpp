// What a request asks of a TFLite file: which subgraph, and which tensors are its inputs and outputs.

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "import/common/rebatch.h"
#include "import/tflite/frame.h"
#include "import/tflite/tensors.h"
#include "import/tflite/tflite.h"
#include "reference/evaluate.h"

namespace strop {
namespace tflite {
namespace {

using Ports = std::vector<NamedTensor>;

template <class Items, class Name>
std::string quoted_list(const Items& items, Name name) {
  std::string list;
  for (const auto& item : items) {
    list += fmt::format("{}'{}'", list.empty() ? "" : ", ", item.*name);
  }
  return list.empty() ? "none" : list;
}

std::vector<int> tensors_of(const Ports& ports) {
  std::vector<int> tensors(ports.size());
  std::ranges::transform(ports, tensors.begin(), &NamedTensor::tensor);
  return tensors;
}

Signature choose_signature(const File& file, const std::string& key) {
  if (key.empty()) {
    return file.signatures.empty() ? Signature{} : file.signatures.front();
  }
  const auto found = std::ranges::find(file.signatures, key, &Signature::key);
  require(found != file.signatures.end(), "the model has no signature '{}'; it has {}", key,
          quoted_list(file.signatures, &Signature::key));
  return *found;
}

/// The part of a file that a request selects.
class Selection {
 public:
  Selection(const File& file, const ImportRequest& request)
      : file_(file),
        signature_(choose_signature(file, request.signature)),
        subgraph_(file.subgraphs[signature_.subgraph]),
        inputs_(own_ports(subgraph_.inputs, signature_.inputs, request)),
        outputs_(own_ports(subgraph_.outputs, signature_.outputs, request)) {
    if (!request.outputs.empty()) {
      Ports named;
      for (const std::string& name : request.outputs) {
        named.push_back({name, find_tensor(name, signature_.outputs)});
      }
      outputs_ = std::move(named);
    }
    choose_inputs(request);
  }

  Interface interface(const ImportRequest& request) const {
    return {declarations(inputs_, request.shapes), declarations(outputs_, {})};
  }

  Graph lower(const ImportRequest& request) const {
    const Schedule schedule(file_, subgraph_, tensors_of(inputs_), tensors_of(outputs_));
    require_supported(file_, schedule, request.plugins);

    Graph graph;
    Builder builder(graph, reference::evaluate);
    Operands given;
    for (const NamedTensor& input : inputs_) {
      const TensorEntry& entry = subgraph_.tensors[input.tensor];
      Value* port = graph.add_input(input.name, {dtype_of(entry), shape_of(input, request.shapes)},
                                    quantization_of(entry));
      const auto known = request.values.find(input.name);
      given.emplace_back(known != request.values.end() ? builder.constant(known->second) : port);
    }
    Variables variables(graph);
    const Operands results = Frame(file_, request.plugins, schedule, builder, variables).run(given);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      graph.add_output(outputs_[i].name, tensorflow::as_tensor(results[i]),
                       quantization_of(subgraph_.tensors[outputs_[i].tensor]));
    }
    variables.set_next_states();
    graph.remove_unused();
    return graph;
  }

 private:
  using Shapes = std::map<std::string, Dims>;

  /// Ports go by their tensors' names, unless the request names a signature.
  Ports own_ports(const std::vector<int>& tensors, const Ports& aliases, const ImportRequest& request) const {
    if (!request.signature.empty()) {
      return aliases;
    }
    Ports ports;
    for (const int tensor : tensors) {
      ports.push_back({subgraph_.tensors[tensor].name, tensor});
    }
    return ports;
  }

  int find_tensor(const std::string& name, const Ports& aliases) const {
    if (const auto alias = std::ranges::find(aliases, name, &NamedTensor::name); alias != aliases.end()) {
      return alias->tensor;
    }
    const auto found = subgraph_.tensors_by_name.find(name);
    require(found != subgraph_.tensors_by_name.end(),
            "the model has no tensor '{}'; its inputs are {}, and its outputs {}", name,
            quoted_list(inputs_, &NamedTensor::name), quoted_list(outputs_, &NamedTensor::name));
    return found->second;
  }

  /// A tensor that the request gives a shape is an input under that name. Where that cuts the model, or the
  /// request names outputs, the other inputs stay only if they are needed.
  void choose_inputs(const ImportRequest& request) {
    bool is_cut = !request.outputs.empty();
    for (const auto& [name, shape] : request.shapes) {
      const int tensor = find_tensor(name, signature_.inputs);
      if (const auto own = std::ranges::find(inputs_, tensor, &NamedTensor::tensor); own != inputs_.end()) {
        own->name = name;
      } else {
        inputs_.push_back({name, tensor});
        is_cut = true;
      }
    }
    if (is_cut) {
      const Schedule schedule(file_, subgraph_, tensors_of(inputs_), tensors_of(outputs_));
      std::erase_if(inputs_, [&](const NamedTensor& input) {
        return !schedule.is_needed[input.tensor] && !request.shapes.contains(input.name);
      });
    }
  }

  Dims shape_of(const NamedTensor& port, const Shapes& shapes) const {
    Dims declared = declared_shape(subgraph_.tensors[port.tensor]);
    const auto requested = shapes.find(port.name);
    if (requested == shapes.end()) {
      return declared;
    }
    // A tensor of unknown rank is declared as a scalar is.
    require(declared.empty() || declared.size() == requested->second.size(),
            "'{}' has shape {}, so it cannot take the shape {}", port.name, to_string(declared),
            to_string(requested->second));
    return requested->second;
  }

  std::vector<Declaration> declarations(const Ports& ports, const Shapes& shapes) const {
    std::vector<Declaration> result;
    for (const NamedTensor& port : ports) {
      // Lowering reports a type that Strop lacks, along with every operator that it affects.
      const DType dtype = held_type(subgraph_.tensors[port.tensor]).value_or(DType::u8);
      result.push_back({port.name, dtype, shape_of(port, shapes)});
    }
    return result;
  }

  const File& file_;
  Signature signature_;
  const Subgraph& subgraph_;
  Ports inputs_;
  Ports outputs_;
};

class TfliteModel final : public Model {
 public:
  explicit TfliteModel(Bytes content) : file_(parse_file(std::move(content))) {}

  std::string_view format() const override { return "TFLite"; }

  Interface interface(const ImportRequest& request) const override {
    return Selection(file_, request).interface(request);
  }

  Graph lower(const ImportRequest& request) const override {
    const Selection selection(file_, request);
    return lower_for_batch(selection.interface({}).inputs, request,
                           [&](const ImportRequest& own_batch) { return selection.lower(own_batch); });
  }

 private:
  File file_;
};

}  // namespace
}  // namespace tflite

std::unique_ptr<Model> open_tflite(Bytes content) {
  return std::make_unique<tflite::TfliteModel>(std::move(content));
}

}  // namespace strop
