#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/ops.h"

namespace strop {

class FoldingBudget;
struct Node;

/// A tensor in a graph: an input, a constant, or an output of a node.
struct Value {
  DType dtype = DType::f32;
  Dims shape;
  Node* producer = nullptr;
  std::optional<Tensor> constant;
  std::vector<Node*> users;  ///< once for each use, in no order
  int exports = 0;           ///< how many of the graph's outputs and next states this is
  /// A constant that `specialize` folded. It may differ from one shape to the next, so nothing made from it
  /// may be shared by node id.
  bool specialized = false;
  bool released = false;  ///< no longer part of its graph, though safe to read
  std::size_t index = 0;  ///< unique in its graph, and below `Graph::value_count`

  int rank() const { return static_cast<int>(shape.size()); }
  Type type() const { return {dtype, shape}; }
  bool has_one_use() const { return users.size() == 1 && exports == 0; }
};

struct Node {
  /// Unique in a graph and its subgraphs, the same on every import, and kept by `specialize` and in engine
  /// files. Plans of different shapes share packed weights by it.
  std::int64_t id = 0;
  Op op;
  /// The operator's inputs, and then the epilogue's.
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  /// Applied to the operator's result, which is the program's input 0, and keeps its shape. Only float32
  /// Conv, ConvTranspose, MatMul, Pool and Normalize have one, and the integer products. A bias is one too.
  Program epilogue;
  /// The names of the model's nodes that this came from.
  std::vector<std::string> sources;
  bool released = false;  ///< no longer part of its graph, though safe to read
  std::size_t index = 0;  ///< its place in its graph's order of creation

  Value* output() const { return outputs.front(); }
  std::span<Value* const> op_inputs() const {
    return std::span(inputs).first(inputs.size() - static_cast<std::size_t>(epilogue.input_count - 1));
  }
  std::span<Value* const> epilogue_inputs() const { return std::span(inputs).subspan(op_inputs().size()); }

  template <class T>
  const T* as() const {
    return std::get_if<T>(&op);
  }

  /// The sources joined with " + ".
  std::string name() const;
};

/// How the integers at a port stand for real numbers: real = (q - zero_point) * scale.
struct Quantization {
  float scale = 1;
  std::int64_t zero_point = 0;
};

/// An input or output of a graph.
struct Port {
  std::string name;
  Value* value = nullptr;
  std::optional<Quantization> quantization = std::nullopt;
};

/// A tensor that a context keeps between runs: a run reads `current`, and `next` replaces it afterwards.
struct State {
  std::string name;
  Tensor initial;
  Value* current = nullptr;
  Value* next = nullptr;
};

/// The name of the state that Random reads: int64 {seed, runs so far}.
inline constexpr std::string_view kRandomKey = "random key";

/// A pure function of its inputs and states. It owns its nodes and values, whose addresses never change.
class Graph {
 public:
  Graph();
  Graph(Graph&&) noexcept;
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  const std::vector<State>& states() const;

  /// The nodes that the outputs and next states need, each after those that feed it or bind a symbol
  /// that it uses, and otherwise in the order of their creation.
  std::vector<Node*> nodes() const;

  Value* add_input(std::string name, Type type, std::optional<Quantization> quantization = std::nullopt);
  void add_output(std::string name, Value* value, std::optional<Quantization> quantization = std::nullopt);

  /// Returns the state's current value, which is also its next one until `set_next_state`.
  Value* add_state(std::string name, Tensor initial);
  void set_next_state(const Value* current, Value* next);

  Value* add_constant(Tensor tensor);

  /// Adds the node as it is, with its outputs inferred. Builder is the usual way in.
  Node* add_node(Op op, std::vector<Value*> inputs, std::vector<std::string> sources = {},
                 Program epilogue = {});

  /// As `add_node`, for a caller that has inferred the outputs and has an id for the node.
  Node* add_inferred_node(Node node, std::vector<Type> outputs);

  /// Moves every use of `old_value` to `new_value`, and releases the nodes and constants left unused. A use
  /// by the node that gives `new_value` stays, and a node that binds a symbol waits for `remove_unused`.
  void replace(Value* old_value, Value* new_value);

  /// Releases every node and constant that nothing needs, so that `users` counts only real uses.
  void remove_unused();

  /// An empty graph whose nodes take their ids from the same sequence: a subgraph, or a copy. It starts with
  /// the folding budget that this one has left.
  Graph relative() const;

  FoldingBudget& folding_budget();

  /// Takes the next id of that sequence.
  std::int64_t new_id();

  /// Makes sure that the sequence is past `id`.
  void reserve_id(std::int64_t id);

  bool owns(const Value* value) const;

  /// How many values have ever been added.
  std::size_t value_count() const;

  /// For each symbol that a node of this graph binds, that node.
  std::map<SymbolId, Node*> binders() const;

  /// The symbols that any node uses, with repeats.
  std::vector<SymbolId> used_symbols() const;

 private:
  struct Storage;
  std::unique_ptr<Storage> storage_;
};

std::vector<Type> types_of(std::span<Value* const> values);
std::vector<Type> types_of(std::span<const Tensor> tensors);

/// The symbols that a node needs: those in its attributes and anywhere in its subgraphs.
std::vector<SymbolId> symbols_used_by(const Node& node);

/// Fails, naming the node, unless links, types and symbols are consistent throughout, subgraphs included.
void verify(const Graph& graph);

/// One line a node, for logs and tests.
std::string to_string(const Graph& graph);

}  // namespace strop
