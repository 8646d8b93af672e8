#include "graph/graph.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <memory_resource>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/memory.h"
#include "graph/folding_budget.h"
#include "graph/infer.h"
#include "graph/links.h"
#include "graph/operands.h"
#include "graph/sorter.h"

namespace strop {
namespace {

/// Roughly what the small lists of a node or a value take, towards the memory limit.
constexpr std::size_t kBytesInLists = 128;

bool is_used(const Value* value) {
  return !value->users.empty() || value->exports > 0;
}

void mark_released(Value& value) {
  value.released = true;
  value.constant.reset();
}

void mark_released(Node& node) {
  node.released = true;
  for (Value* output : node.outputs) {
    mark_released(*output);
  }
}

/// Releases `start` if nothing uses it, and then whatever only it used.
void release_if_unused(Value* start, Links& links) {
  std::vector<Value*> pending = {start};
  while (!pending.empty()) {
    Value* value = pending.back();
    pending.pop_back();
    Node* node = value->producer;
    if (value->released || is_used(value)) {
      continue;
    }
    if (value->constant) {
      mark_released(*value);
    } else if (node != nullptr && std::ranges::none_of(node->outputs, is_used) &&
               symbols_bound_by(node->op).empty()) {
      mark_released(*node);
      for (std::size_t operand = 0; operand < node->inputs.size(); ++operand) {
        links.unlink(*node, operand);
        pending.push_back(node->inputs[operand]);
      }
    }
  }
}

}  // namespace

struct Graph::Storage {
  // Nodes lie end to end, as do values, so that a walk through a large graph streams through memory.
  std::pmr::monotonic_buffer_resource node_memory;
  std::pmr::monotonic_buffer_resource value_memory;
  std::pmr::deque<Node> nodes{&node_memory};
  std::pmr::deque<Value> values{&value_memory};
  std::vector<Node*> dynamic_nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<State> states;
  std::shared_ptr<std::atomic<std::int64_t>> next_id = std::make_shared<std::atomic<std::int64_t>>(0);
  std::unordered_map<const Value*, std::vector<std::size_t>> places_in_outputs;
  /// What `nodes` gives, from `remove_unused` to the next edit. Sorting a large graph misses every cache.
  std::optional<std::vector<Node*>> order;
  Links links;
  FoldingBudget folding_budget;
  Reservation memory;

  Value* add_value(Type type) {
    order.reset();
    memory.grow(sizeof(Value) + type.shape.size() * sizeof(Dim) + kBytesInLists);
    values.push_back({.dtype = type.dtype, .shape = std::move(type.shape), .index = values.size()});
    links.introduce(values.back());
    return &values.back();
  }

  Node* add_node(Node node) {
    std::size_t bytes = sizeof(Node) + node.inputs.size() * 4 * sizeof(void*) + kBytesInLists;
    for (const std::string& source : node.sources) {
      bytes += sizeof(std::string) + source.size();
    }
    memory.grow(bytes);
    order.reset();
    node.index = nodes.size();
    node.outputs.clear();
    Node& added = nodes.emplace_back(std::move(node));
    links.introduce(added);
    link_inputs(added);
    return &added;
  }

  void link_inputs(Node& node) {
    for (std::size_t operand = 0; operand < node.inputs.size(); ++operand) {
      links.link(node, operand);
    }
  }

  bool owns(const Value* value) const {
    return value != nullptr && value->index < values.size() && &values[value->index] == value;
  }

  void require_usable(const Value* value) const {
    require(value != nullptr, "a value is missing");
    require(owns(value), "a value belongs to another graph");
    require(!value->released, "a value is used after its release");
  }
};

std::string Node::name() const {
  std::string text;
  for (const std::string& source : sources) {
    text += (text.empty() ? "" : " + ") + source;
  }
  return text;
}

Graph::Graph() : storage_(std::make_unique<Storage>()) {}
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

const std::vector<Port>& Graph::inputs() const {
  return storage_->inputs;
}
const std::vector<Port>& Graph::outputs() const {
  return storage_->outputs;
}
const std::vector<State>& Graph::states() const {
  return storage_->states;
}

std::vector<Node*> Graph::nodes() const {
  if (const std::optional<std::vector<Node*>>& order = storage_->order) {
    return *order;
  }
  const std::map<SymbolId, Node*> symbol_binders = binders();
  Sorter needed(storage_->nodes.size(), symbol_binders);
  for (const Port& output : outputs()) {
    needed.place(output.value->producer);
  }
  for (const State& state : states()) {
    needed.place(state.next->producer);
  }
  Sorter ordered(storage_->nodes.size(), symbol_binders);
  for (std::size_t index = 0; index < storage_->nodes.size(); ++index) {
    if (needed.has(index)) {
      ordered.place(&storage_->nodes[index]);
    }
  }
  return ordered.take_order();
}

Value* Graph::add_input(std::string name, Type type, std::optional<Quantization> quantization) {
  with_context("input '" + name + "'", [&] { require_possible(type.shape); });
  Value* value = storage_->add_value(std::move(type));
  storage_->inputs.push_back({std::move(name), value, quantization});
  return value;
}

void Graph::add_output(std::string name, Value* value, std::optional<Quantization> quantization) {
  storage_->require_usable(value);
  storage_->order.reset();
  ++value->exports;
  storage_->places_in_outputs[value].push_back(outputs().size());
  storage_->outputs.push_back({std::move(name), value, quantization});
}

Value* Graph::add_state(std::string name, Tensor initial) {
  require_possible(to_dims(initial.shape()));
  Value* value = storage_->add_value({initial.dtype(), to_dims(initial.shape())});
  ++value->exports;
  storage_->states.push_back({std::move(name), std::move(initial), value, value});
  return value;
}

void Graph::set_next_state(const Value* current, Value* next) {
  storage_->require_usable(next);
  const auto state = std::ranges::find(storage_->states, current, &State::current);
  require(state != storage_->states.end(), "the value is not a state");
  require_same_type(next->type(), current->type(), "the next value of '" + state->name + "'");
  storage_->order.reset();
  --state->next->exports;
  ++next->exports;
  state->next = next;
}

Value* Graph::add_constant(Tensor tensor) {
  require(tensor.rank() <= kMostAxes, "a constant has {} axes, but the most is {}", tensor.rank(), kMostAxes);
  Value* value = storage_->add_value({tensor.dtype(), to_dims(tensor.shape())});
  value->constant = std::move(tensor);
  return value;
}

Node* Graph::add_node(Op op, std::vector<Value*> inputs, std::vector<std::string> sources, Program epilogue) {
  std::vector<Type> outputs = infer_fused(op, epilogue, types_of(inputs));
  return add_inferred_node(
      {new_id(), std::move(op), std::move(inputs), {}, std::move(epilogue), std::move(sources)},
      std::move(outputs));
}

Node* Graph::add_inferred_node(Node node, std::vector<Type> outputs) {
  for (const Value* input : node.inputs) {
    storage_->require_usable(input);
  }
  Node* added = storage_->add_node(std::move(node));
  for (Type& type : outputs) {
    added->outputs.push_back(storage_->add_value(std::move(type)));
    added->outputs.back()->producer = added;
  }
  if (is_dynamic(added->op)) {
    storage_->dynamic_nodes.push_back(added);
  }
  return added;
}

void Graph::replace(Value* old_value, Value* new_value) {
  if (old_value == new_value) {
    return;
  }
  require(owns(old_value), "a value belongs to another graph");
  storage_->require_usable(new_value);
  require_same_type(new_value->type(), old_value->type(), "a replacement");

  storage_->order.reset();
  storage_->links.move_uses(*old_value, *new_value);
  if (old_value->exports > 0) {
    for (const std::size_t place : std::exchange(storage_->places_in_outputs[old_value], {})) {
      storage_->outputs[place].value = new_value;
      storage_->places_in_outputs[new_value].push_back(place);
    }
    for (State& state : storage_->states) {
      state.next = state.next == old_value ? new_value : state.next;
    }
    new_value->exports += std::exchange(old_value->exports, 0);
  }
  release_if_unused(old_value, storage_->links);
}

void Graph::remove_unused() {
  if (storage_->order) {
    return;
  }
  std::vector<Node*> needed = nodes();
  for (Node& node : storage_->nodes) {
    node.released = true;
  }
  for (Value& value : storage_->values) {
    storage_->links.unlink_all(value);
  }
  for (Node* node : needed) {
    node->released = false;
    storage_->link_inputs(*node);
  }
  for (Value& value : storage_->values) {
    if (value.producer != nullptr ? value.producer->released : value.constant && !is_used(&value)) {
      mark_released(value);
    }
  }
  // Subgraphs hold constants too.
  for (Node* node : storage_->dynamic_nodes) {
    if (node->released && !subgraphs_of(node->op).empty()) {
      node->op = op::ToDims{};
    }
  }
  std::erase_if(storage_->dynamic_nodes, [](const Node* node) { return node->released; });
  storage_->order = std::move(needed);
}

Graph Graph::relative() const {
  Graph graph;
  graph.storage_->next_id = storage_->next_id;
  graph.storage_->folding_budget = storage_->folding_budget;
  return graph;
}

FoldingBudget& Graph::folding_budget() {
  return storage_->folding_budget;
}

std::int64_t Graph::new_id() {
  return (*storage_->next_id)++;
}

void Graph::reserve_id(std::int64_t id) {
  std::int64_t next = *storage_->next_id;
  while (next <= id && !storage_->next_id->compare_exchange_weak(next, id + 1)) {
  }
}

bool Graph::owns(const Value* value) const {
  return storage_->owns(value);
}

std::size_t Graph::value_count() const {
  return storage_->values.size();
}

std::map<SymbolId, Node*> Graph::binders() const {
  // A rewrite may leave two nodes that bind one symbol. The one in use counts, or else the newer.
  std::map<SymbolId, Node*> found;
  for (Node* node : storage_->dynamic_nodes) {
    for (const SymbolId symbol : symbols_bound_by(node->op)) {
      Node*& binder = found[symbol];
      if (binder == nullptr || std::ranges::any_of(node->outputs, is_used) ||
          std::ranges::none_of(binder->outputs, is_used)) {
        binder = node;
      }
    }
  }
  for (auto input = inputs().begin(); !found.empty() && input != inputs().end(); ++input) {
    for (const Dim& size : input->value->shape) {
      std::ranges::for_each(size.symbols(), [&](SymbolId given) { found.erase(given); });
    }
  }
  return found;
}

std::vector<SymbolId> Graph::used_symbols() const {
  std::vector<SymbolId> symbols;
  for (const Node& node : storage_->nodes) {
    if (!node.released) {
      std::ranges::copy(symbols_used_by(node), std::back_inserter(symbols));
    }
  }
  return symbols;
}

std::vector<Type> types_of(std::span<Value* const> values) {
  std::vector<Type> types;
  types.reserve(values.size());
  for (const Value* value : values) {
    require(value != nullptr, "an input is missing");
    types.push_back(value->type());
  }
  return types;
}

std::vector<Type> types_of(std::span<const Tensor> tensors) {
  std::vector<Type> types;
  types.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    types.push_back({tensor.dtype(), to_dims(tensor.shape())});
  }
  return types;
}

std::vector<SymbolId> symbols_used_by(const Node& node) {
  std::vector<SymbolId> symbols = symbols_in(node.op);
  for (const Graph* subgraph : subgraphs_of(node.op)) {
    std::ranges::copy(subgraph->used_symbols(), std::back_inserter(symbols));
  }
  std::ranges::sort(symbols);
  symbols.erase(std::unique(symbols.begin(), symbols.end()), symbols.end());
  return symbols;
}

}  // namespace strop
