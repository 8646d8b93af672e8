#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace strop {

/// Computes an operator's outputs from constant inputs. `reference::evaluate` is one.
using Evaluator = std::vector<Tensor> (*)(const Op& op, const std::vector<Tensor>& inputs);

/// Not a fault: these inputs decide axes, a rank or an attribute. Whoever catches this lowers the model
/// again, with them as constants, for each set of values that arrives.
struct NeedsValues : std::exception {
  std::vector<std::string> inputs;
};

class Scope;

/// Adds nodes to a graph. It folds constants within a budget, does arithmetic on sizes symbolically, and
/// drops moves that move nothing, so a call may return a constant or one of its arguments.
///
/// Axes given as std::int64_t may count from the end.
class Builder {
 public:
  /// With a null evaluator, nothing is folded.
  Builder(Graph& graph, Evaluator evaluator);

  /// The builder of a subgraph, as `branch` and `loop` make it.
  explicit Builder(std::shared_ptr<Scope> scope);

  Graph& graph() const;

  /// The model's nodes that the nodes added from now on come from.
  void set_sources(std::vector<std::string> sources);

  std::vector<Value*> emit_all(Op op, std::vector<Value*> inputs);
  Value* emit(Op op, std::vector<Value*> inputs);

  // Constants and sizes.
  Value* constant(Tensor tensor);
  Value* scalar(double value, DType dtype);
  Value* filled(double value, DType dtype, const Dims& shape);
  Value* from_dims(const Dims& elements, DType dtype = DType::i64);  ///< a vector
  Value* from_dim(const Dim& element, DType dtype = DType::i64);     ///< a scalar

  /// The elements of a small integer tensor. Those that only a run can know become new symbols, unless
  /// they follow from small integer inputs alone, which throws NeedsValues.
  Dims dims_of(Value* integers);

  /// The content of a value that decides an attribute. Throws NeedsShapes or NeedsValues where knowing
  /// the inputs would settle it, and fails otherwise; `what` names the attribute.
  Tensor constant_of(Value* value, std::string_view what);
  std::vector<std::int64_t> integers_of(Value* value, std::string_view what);

  // Arithmetic. A number takes the type of the other operand.
  Value* apply(Function function, Value* x);
  Value* apply(Function function, Value* a, Value* b);
  Value* apply(Function function, Value* a, double b);
  Value* apply(Function function, double a, Value* b);
  template <class A, class B>
  Value* add(A a, B b) {
    return apply(Function::add, a, b);
  }
  template <class A, class B>
  Value* subtract(A a, B b) {
    return apply(Function::subtract, a, b);
  }
  template <class A, class B>
  Value* multiply(A a, B b) {
    return apply(Function::multiply, a, b);
  }
  template <class A, class B>
  Value* divide(A a, B b) {
    return apply(Function::divide, a, b);
  }
  Value* select(Value* condition, Value* a, Value* b);
  Value* clamp(Value* x, double low, double high);
  Value* cast(Value* x, DType dtype);

  // Movement.
  Value* reshape(Value* x, Dims shape);
  Value* transpose(Value* x, Axes permutation);
  Value* move_axis(Value* x, std::int64_t from, std::int64_t to);
  Value* squeeze(Value* x, const std::vector<std::int64_t>& axes);
  Value* unsqueeze(Value* x, const std::vector<std::int64_t>& axes);  ///< axes of the result
  Value* expand(Value* x, const Dims& shape);                         ///< both sides broadcast
  Value* concat(std::vector<Value*> parts, std::int64_t axis);
  Value* slice(Value* x, std::int64_t axis, const Dim& start, const Dim& size, std::int64_t step = 1);
  Value* gather(Value* x, Value* indices, std::int64_t axis);

  // Reductions and products.
  Value* reduce(op::Reduction reduction, Value* x, const std::vector<std::int64_t>& axes, bool keep_axes);
  Value* matmul(Value* a, Value* b);  ///< NumPy's, vectors included

  // Control flow. A callback builds its subgraph with the builder it is given, and may freely use values
  // from enclosing graphs, which are captured. It may be called more than once, or never.
  using Branch = std::function<std::vector<Value*>(Builder&)>;

  /// Only the chosen branch is built where the condition is known.
  std::vector<Value*> branch(Value* condition, const Branch& then_branch, const Branch& else_branch);

  struct Trip {
    Value* condition = nullptr;  ///< whether to go on; null means yes
    std::vector<Value*> carried;
    std::vector<Value*> stacked = {};
  };
  using Body = std::function<Trip(Builder&, Value* trip, const std::vector<Value*>& carried)>;

  /// Returns the final carried values and then the stacked ones. A null limit or condition sets no bound.
  /// Carried values may change size, but not rank. A short loop whose course is known is unrolled.
  std::vector<Value*> loop(Value* most_trips, Value* condition, std::vector<Value*> carried,
                           const Body& body);

  /// Fresh float32 numbers on every run and every trip of a loop.
  Value* random(const Dims& shape, bool normal);

 private:
  std::shared_ptr<Scope> scope_;
};

/// A copy of `graph` with the bound symbols replaced, all checks made again, and whatever became constant
/// folded. Nodes keep their ids, and constants share their elements. An If whose condition became known
/// gives way to its branch. A subgraph that does not fit the bindings is left as it is, since it may never
/// run.
Graph specialize(const Graph& graph, const Bindings& bindings, Evaluator evaluator);

}  // namespace strop
