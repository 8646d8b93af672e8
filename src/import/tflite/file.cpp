#include "import/tflite/file.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "base/memory.h"

namespace strop::tflite {
namespace {

template <class Table>
std::vector<const Table*> tables_of(const flatbuffers::Vector<flatbuffers::Offset<Table>>* vector) {
  return elements_of<const Table*>(vector);
}

int checked_index(std::int64_t index, std::size_t count, std::string_view what) {
  require(index >= 0 && static_cast<std::size_t>(index) < count,
          "the TFLite file is damaged: it refers to {} {}, but has {}", what, index, count);
  return static_cast<int>(index);
}

std::vector<int> tensor_indices(const flatbuffers::Vector<std::int32_t>* list, const Subgraph& subgraph,
                                bool may_be_absent = false) {
  std::vector<int> indices = elements_of<int>(list);
  for (const int index : indices) {
    if (index != kAbsent || !may_be_absent) {
      checked_index(index, subgraph.tensors.size(), "tensor");
    }
  }
  return indices;
}

const schema::ModelDef& verified_root(const Bytes& content) {
  constexpr std::uint32_t kVersion = 3;
  // What lies past a flatbuffer's greatest size can only be buffers.
  const std::size_t size = std::min<std::size_t>(content.span.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  const auto* start = reinterpret_cast<const std::uint8_t*>(content.span.data());
  flatbuffers::Verifier verifier(start, size, kDeepestNesting, size / sizeof(flatbuffers::uoffset_t));
  require(schema::VerifyModelDefBuffer(verifier),
          "the TFLite file is damaged or truncated; download or export it again");
  const schema::ModelDef& root = *schema::GetModelDef(start);
  require(root.version() == kVersion, "the TFLite file has schema version {}, and Strop reads version {}",
          root.version(), kVersion);
  return root;
}

std::vector<int> called_subgraphs(const Operator& op) {
  switch (op.code) {
    case schema::Builtin::IF: {
      const auto& options = options_of<schema::IfOptions>(op);
      return {options.then_subgraph(), options.else_subgraph()};
    }
    case schema::Builtin::WHILE: {
      const auto& options = options_of<schema::WhileOptions>(op);
      return {options.condition_subgraph(), options.body_subgraph()};
    }
    case schema::Builtin::CALL_ONCE:
      return {options_of<schema::CallOnceOptions>(op).subgraph()};
    case schema::Builtin::STABLEHLO_COMPOSITE: {
      const schema::CompositeOptions* options = op.def->more_options_as_CompositeOptions();
      return {options != nullptr ? options->decomposition() : kAbsent};
    }
    default:
      return {};
  }
}

/// Names every tensor. The inputs and outputs have the first claim to a name that several share.
void name_tensors(Subgraph& subgraph) {
  const auto name = [&](int index) {
    TensorEntry& tensor = subgraph.tensors[index];
    if (!tensor.name.empty()) {
      return;
    }
    tensor.name = flatbuffers::GetString(tensor.def->name());
    while (tensor.name.empty() || !subgraph.tensors_by_name.emplace(tensor.name, index).second) {
      tensor.name += fmt::format("#{}", index);
    }
  };
  std::ranges::for_each(subgraph.inputs, name);
  std::ranges::for_each(subgraph.outputs, name);
  for (int index = 0; index < std::ssize(subgraph.tensors); ++index) {
    name(index);
  }
}

bool updates_variables(const std::vector<Subgraph>& subgraphs) {
  std::set<int> initializers;
  std::set<int> assigners;
  for (const Subgraph& subgraph : subgraphs) {
    for (const Operator& op : subgraph.operators) {
      if (op.code == schema::Builtin::CALL_ONCE) {
        initializers.insert(op.subgraphs.front());
      } else if (op.code == schema::Builtin::ASSIGN_VARIABLE) {
        assigners.insert(subgraph.index);
      }
    }
  }
  return !std::ranges::includes(initializers, assigners);
}

class FileParser {
 public:
  explicit FileParser(Bytes content)
      : file_{.content = std::move(content)},
        root_(verified_root(file_.content)),
        codes_(tables_of(root_.operator_codes())),
        buffers_(tables_of(root_.buffers())) {}

  File parse() {
    reserve_copies();
    for (const schema::SubgraphDef* def : tables_of(root_.subgraphs())) {
      file_.subgraphs.push_back(parse_subgraph(*def));
    }
    require(!file_.subgraphs.empty(), "the TFLite file holds no graph");
    file_.updates_variables = updates_variables(file_.subgraphs);
    for (const schema::SignatureDef* def : tables_of(root_.signatures())) {
      const int index = checked_index(def->subgraph(), file_.subgraphs.size(), "subgraph");
      const Subgraph& subgraph = file_.subgraphs[index];
      file_.signatures.push_back({flatbuffers::GetString(def->key()), index,
                                  parse_aliases(def->inputs(), subgraph),
                                  parse_aliases(def->outputs(), subgraph)});
    }
    return std::move(file_);
  }

 private:
  /// Any number of tables may share one list or name, of which parsing makes as many copies.
  void reserve_copies() {
    const auto length = [](const auto* vector) -> std::size_t {
      return vector != nullptr ? vector->size() : 0;
    };
    std::int64_t operators = 0;
    for (const schema::SubgraphDef* subgraph : tables_of(root_.subgraphs())) {
      operators += static_cast<std::int64_t>(length(subgraph->operators()));
      require_node_count(operators);
      copies_.grow(sizeof(Subgraph) +
                   sizeof(int) * (length(subgraph->inputs()) + length(subgraph->outputs())));
      for (const schema::TensorDef* tensor : tables_of(subgraph->tensors())) {
        copies_.grow(2 * (sizeof(TensorEntry) + length(tensor->name())) +
                     sizeof(std::int64_t) * length(tensor->shape()));
      }
      for (const schema::OperatorDef* op : tables_of(subgraph->operators())) {
        copies_.grow(sizeof(Operator) + length(code_of(*op).custom_name()) +
                     sizeof(int) * (length(op->inputs()) + length(op->outputs())));
      }
    }
    for (const schema::SignatureDef* signature : tables_of(root_.signatures())) {
      copies_.grow(length(signature->key()));
      for (const auto* aliases : {signature->inputs(), signature->outputs()}) {
        for (const schema::Alias* alias : tables_of(aliases)) {
          copies_.grow(sizeof(NamedTensor) + length(alias->name()));
        }
      }
    }
  }

  const schema::OperatorCode& code_of(const schema::OperatorDef& def) const {
    return *codes_[checked_index(def.code_index(), codes_.size(), "operator code")];
  }

  /// The bytes of a vector, or those at `offset` in the file, where that is above 1.
  Bytes bytes_of(const flatbuffers::Vector<std::uint8_t>* vector, std::uint64_t offset,
                 std::uint64_t size) const {
    const Bytes& content = file_.content;
    if (offset > 1) {
      require(offset <= content.span.size() && size <= content.span.size() - offset,
              "the TFLite file is truncated: it has {} bytes, and refers to {} at offset {}",
              content.span.size(), size, offset);
      return {content.span.subspan(offset, size), content.owner};
    }
    return vector != nullptr ? Bytes{std::as_bytes(std::span(vector->data(), vector->size())), content.owner}
                             : Bytes{};
  }

  TensorEntry parse_tensor(const schema::TensorDef& def) const {
    TensorEntry tensor{.shape = elements_of<std::int64_t>(def.shape()), .def = &def};
    if (def.buffer() != 0) {
      const schema::Buffer& buffer = *buffers_[checked_index(def.buffer(), buffers_.size(), "buffer")];
      tensor.data = bytes_of(buffer.data(), buffer.offset(), buffer.size());
    }
    return tensor;
  }

  Operator parse_operator(const schema::OperatorDef& def, const Subgraph& subgraph) const {
    const schema::OperatorCode& code = code_of(def);
    Operator op{
        .code = std::max(code.code(), static_cast<schema::Builtin>(code.narrow_code())),
        .version = code.version(),
        .inputs = tensor_indices(def.inputs(), subgraph, true),
        .outputs = tensor_indices(def.outputs(), subgraph),
        .custom_options =
            bytes_of(def.custom_options(), def.custom_options_offset(), def.custom_options_size()),
        .def = &def,
    };
    op.type = op.code == schema::Builtin::CUSTOM ? flatbuffers::GetString(code.custom_name())
                                                 : schema::EnumNameBuiltin(op.code);
    if (op.type.empty()) {
      op.type = fmt::format("built-in operator {}", static_cast<int>(op.code));
    }
    op.subgraphs = called_subgraphs(op);
    for (const int index : op.subgraphs) {
      checked_index(index, root_.subgraphs()->size(), "subgraph");
    }
    return op;
  }

  Subgraph parse_subgraph(const schema::SubgraphDef& def) const {
    Subgraph subgraph{.index = static_cast<int>(file_.subgraphs.size())};
    for (const schema::TensorDef* tensor : tables_of(def.tensors())) {
      subgraph.tensors.push_back(parse_tensor(*tensor));
    }
    subgraph.inputs = tensor_indices(def.inputs(), subgraph);
    subgraph.outputs = tensor_indices(def.outputs(), subgraph);
    name_tensors(subgraph);
    for (const schema::OperatorDef* op : tables_of(def.operators())) {
      subgraph.operators.push_back(parse_operator(*op, subgraph));
    }
    return subgraph;
  }

  static std::vector<NamedTensor> parse_aliases(
      const flatbuffers::Vector<flatbuffers::Offset<schema::Alias>>* list, const Subgraph& subgraph) {
    std::vector<NamedTensor> aliases;
    for (const schema::Alias* alias : tables_of(list)) {
      aliases.push_back({flatbuffers::GetString(alias->name()),
                         checked_index(alias->tensor(), subgraph.tensors.size(), "tensor")});
    }
    return aliases;
  }

  File file_;
  const schema::ModelDef& root_;
  std::vector<const schema::OperatorCode*> codes_;
  std::vector<const schema::Buffer*> buffers_;
  Reservation copies_;
};

}  // namespace

File parse_file(Bytes content) {
  return FileParser(std::move(content)).parse();
}

std::string name_of(const Operator& op, const Subgraph& subgraph) {
  return op.outputs.empty() ? op.type : subgraph.tensors[op.outputs.front()].name;
}

}  // namespace strop::tflite
