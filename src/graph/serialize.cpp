// Numbers, lists and records are as graph/codec.h has them. An operator is its place in Op and its record.
//
//   file   = version, symbols in order of creation (number, whether it is a size, name), graph
//   graph  = inputs, states, nodes (id, operator, epilogue, sources, values), outputs, next states
//   value  = 0 and a tensor, for a constant's first use; or else 1 + the number of values before it
//   tensor = element type, shape, the caller's key
//   dim    = terms (coefficient, atoms), constant
//   atom   = kind, and a symbol's number or the operands

#include "graph/serialize.h"

#include <map>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "graph/codec.h"
#include "graph/folding_budget.h"
#include "graph/infer.h"
#include "graph/polynomial.h"

namespace strop {
namespace {

/// Goes up with every change to the encoding, an operator's fields included.
constexpr std::uint64_t kGraphVersion = 1;

class GraphWriter : public Encoder<GraphWriter> {
 public:
  explicit GraphWriter(const StoreTensor& store) : store_(store) {}

  std::string file_of(const Graph& graph) {
    write(graph);
    const std::string body = take_bytes();
    write_all(kGraphVersion, symbols_.size());
    for (const auto& [id, symbol] : symbols_) {
      write(symbol);
    }
    return take_bytes() + body;
  }

 private:
  friend Encoder;
  using Encoder::write;

  struct Symbol {
    std::uint64_t number;
    bool is_size;
    std::string name;
  };

  void write(const Graph& graph) {
    std::vector<std::uint64_t> references(graph.value_count(), 0);
    std::uint64_t count = 0;
    const auto define = [&](const Value* value) { references[value->index] = ++count; };
    const auto write_value = [&](const Value* value) {
      write(references[value->index]);
      if (references[value->index] == 0) {
        write(value->constant.value());
        define(value);
      }
    };

    write(graph.inputs().size());
    for (const Port& input : graph.inputs()) {
      write_all(input.name, input.quantization, input.value->type());
      define(input.value);
    }
    write(graph.states().size());
    for (const State& state : graph.states()) {
      write_all(state.name, state.initial);
      define(state.current);
    }
    const std::vector<Node*> nodes = graph.nodes();
    write(nodes.size());
    for (const Node* node : nodes) {
      write_all(node->id, node->op, node->epilogue, node->sources, node->inputs.size());
      std::ranges::for_each(node->inputs, write_value);
      std::ranges::for_each(node->outputs, define);
    }
    write(graph.outputs().size());
    for (const Port& output : graph.outputs()) {
      write_all(output.name, output.quantization);
      write_value(output.value);
    }
    for (const State& state : graph.states()) {
      write_value(state.next);
    }
  }

  void write(const Op& op) {
    write(op.index());
    std::visit([this](const auto& attributes) { this->write(attributes); }, op);
  }

  void write(const op::Custom& op) { write_all(op.plugin, op.name, op.attributes, op.results); }

  void write(const Tensor& tensor) { write_all(tensor.dtype(), tensor.shape(), store_(tensor)); }

  void write(const Dim& dim) {
    const Dim::Expression sum = expression_of(dim);
    write_all(sum.terms, sum.constant);
  }

  void write(const Atom& atom) {
    write(atom.kind);
    if (atom.kind == Atom::Kind::symbol) {
      const Symbol symbol = {symbols_.size(), atom.bounds.low == 0, atom.name};
      write(symbols_.try_emplace(atom.id, symbol).first->second.number);
    } else {
      write(atom.operands);
    }
  }

  template <class T>
  void write(const std::shared_ptr<T>& pointer) {
    write(*pointer);
  }

  const StoreTensor& store_;
  std::map<SymbolId, Symbol> symbols_;
};

class GraphReader : public Decoder<GraphReader> {
 public:
  GraphReader(std::span<const std::byte> bytes, const FetchTensor& fetch, const Plugins& plugins)
      : Decoder(bytes), fetch_(fetch), plugins_(plugins) {}

  Graph read_file() {
    const auto version = next<std::uint64_t>();
    require(version == kGraphVersion, "its format is version {}, not {}", version, kGraphVersion);
    symbols_.resize(next_length());
    for (std::size_t i = 0; i < symbols_.size(); ++i) {
      Dim& symbol = symbols_[next_below(symbols_.size())];
      const auto make = next<bool>() ? Dim::size_symbol : Dim::integer_symbol;
      symbol = make(next<std::string>());
    }
    Graph graph = next_graph();
    require_end();
    return graph;
  }

 private:
  friend Decoder;
  using Decoder::read;

  Graph next_graph() {
    require(graph_depth_++ <= kDeepestControlFlow, "its subgraphs nest too deeply");

    Graph graph = family_.relative();
    std::vector<Value*> values;
    for (std::size_t left = next_length(); left > 0; --left) {
      const Port port = next_port();
      values.push_back(graph.add_input(port.name, next<Type>(), port.quantization));
    }
    for (std::size_t left = next_length(); left > 0; --left) {
      auto name = next<std::string>();
      values.push_back(graph.add_state(std::move(name), next_tensor()));
    }
    for (std::size_t left = next_length(); left > 0; --left) {
      read_node(graph, values);
    }
    for (std::size_t left = next_length(); left > 0; --left) {
      const Port port = next_port();
      graph.add_output(port.name, next_value(graph, values), port.quantization);
    }
    for (const State& state : graph.states()) {
      graph.set_next_state(state.current, next_value(graph, values));
    }
    --graph_depth_;
    return graph;
  }

  void read_node(Graph& graph, std::vector<Value*>& values) {
    constexpr std::int64_t kLargestId = std::int64_t{1} << 62;

    Node node = {.id = next<std::int64_t>(),
                 .op = next_op(std::make_index_sequence<std::variant_size_v<Op>>()),
                 .epilogue = next<Program>(),
                 .sources = next<std::vector<std::string>>()};
    require(node.id >= 0 && node.id <= kLargestId, "a node has the id {}", node.id);
    graph.reserve_id(node.id);
    for (std::size_t left = next_length(); left > 0; --left) {
      node.inputs.push_back(next_value(graph, values));
    }
    std::vector<Type> types = infer_fused(node.op, node.epilogue, types_of(node.inputs));
    const Node* added = graph.add_inferred_node(std::move(node), std::move(types));
    values.insert(values.end(), added->outputs.begin(), added->outputs.end());
  }

  template <std::size_t... kPlaces>
  Op next_op(std::index_sequence<kPlaces...> /*places*/) {
    constexpr std::array kBlanks = {+[] { return Op(std::in_place_index<kPlaces>); }...};
    Op op = kBlanks[next_below(kBlanks.size())]();
    std::visit([this](auto& attributes) { this->read(attributes); }, op);
    return op;
  }

  Value* next_value(Graph& graph, std::vector<Value*>& values) {
    const std::size_t reference = next_below(values.size() + 1);
    if (reference > 0) {
      return values[reference - 1];
    }
    Tensor tensor = next_tensor();
    graph.folding_budget().earn(tensor);
    return values.emplace_back(graph.add_constant(std::move(tensor)));
  }

  Port next_port() {
    return {.name = next<std::string>(), .quantization = next<std::optional<Quantization>>()};
  }

  Tensor next_tensor() {
    const auto dtype = next<DType>();
    const auto shape = next<Shape>();
    element_count(shape);
    Tensor tensor = fetch_(next<std::uint64_t>(), dtype, shape);
    require(tensor.dtype() == dtype && tensor.shape() == shape, "a stored tensor has another type");
    return tensor;
  }

  Dim next_atom() {
    const auto kind = next<Atom::Kind>();
    return kind == Atom::Kind::symbol ? symbols_[next_below(symbols_.size())]
                                      : apply_atom(kind, next<Dims>());
  }

  void read(Dim& dim) {
    constexpr int kDeepestDim = 512;
    require(dim_depth_++ <= kDeepestDim, "a size nests too deeply");

    dim = 0;
    for (std::size_t terms = next_length(); terms > 0; --terms) {
      Dim term = next<std::int64_t>();
      for (std::size_t atoms = next_length(); atoms > 0; --atoms) {
        term = term * next_atom();
      }
      dim = dim + term;
    }
    dim = dim + next<std::int64_t>();
    --dim_depth_;
  }

  void read(op::Custom& op) {
    op = {.plugin = next<std::string>(),
          .name = next<std::string>(),
          .attributes = next<std::vector<op::CustomAttribute>>(),
          .results = next<std::vector<Type>>()};
    if (const std::optional<op::Custom> found = plugins_.find(op.name); found && found->plugin == op.plugin) {
      op.code = found->code;
    }
  }

  void read(std::shared_ptr<const Graph>& subgraph) {
    subgraph = std::make_shared<const Graph>(next_graph());
  }

  const FetchTensor& fetch_;
  const Plugins& plugins_;
  Graph family_;  ///< only lends its sequence of ids
  Dims symbols_;
  int graph_depth_ = 0;
  int dim_depth_ = 0;
};

}  // namespace

std::string serialize(const Graph& graph, const StoreTensor& store) {
  return GraphWriter(store).file_of(graph);
}

Graph deserialize(std::span<const std::byte> bytes, const FetchTensor& fetch, const Plugins& plugins) {
  return with_context("the stored graph cannot be read", [&] {
    try {
      Graph graph = GraphReader(bytes, fetch, plugins).read_file();
      verify(graph);
      return graph;
    } catch (const NeedsShapes&) {
      fail("a size is open where it cannot be");
    }
  });
}

}  // namespace strop
