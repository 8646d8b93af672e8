#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cuda/chip.h"
#include "cuda/outline.h"
#include "graph/permutation.h"
#include "plan/layout.h"
#include "plan/precision.h"

namespace strop::cuda {

/// A tensor where it lies. The layout's buffer is a memory's number, and its strides can be anything.
struct Operand {
  DType dtype = DType::f32;  ///< as stored, which for a float32 value may be 16 bits
  Layout layout;
  Memory::Kind kind = Memory::Kind::temporary;
  /// The value of a float32 constant with one element.
  std::optional<float> literal = std::nullopt;

  const Shape& shape() const { return layout.shape; }
  int rank() const { return layout.rank(); }
  std::int64_t size() const { return element_count(layout.shape); }
  double bytes() const { return static_cast<double>(size() * size_of(dtype)); }

  bool is_constant() const { return kind == Memory::Kind::constant; }

  Operand with(Layout other) const { return {dtype, std::move(other), kind, literal}; }
  Operand broadcast_to(const Shape& target) const;
  /// With its last two axes swapped.
  Operand transposed() const;
};

/// An element-wise program, with the tensors for its inputs after the first.
struct Formula {
  Program program;
  std::vector<Operand> operands;
  Shape shape;  ///< of its first input and of its result
  /// Whether it reads its inputs as float32, as a Program does, or each in its own type.
  bool in_floats = true;
};

/// A node to be computed, on its own or together with the Pool that alone reads it.
struct Problem {
  const Node* node = nullptr;
  const Chip* chip = nullptr;
  Precision precision = Precision::fp32;  ///< what is permitted
  std::vector<Operand> inputs;            ///< the operator's
  Formula epilogue;
  const Node* pool = nullptr;
  Formula pool_epilogue;
  std::vector<Operand> outputs;  ///< the pool's, if there is one

  /// All that is read and written, constants too.
  double bytes() const;
};

/// Gathers the steps of one layer.
class Job {
 public:
  Operand temporary(DType dtype, const Shape& shape);
  Operand pinned(DType dtype, const Shape& shape);
  Operand constant(const Tensor& tensor);

  /// A float32 temporary for so many partial sums of a result, along a new first axis.
  Operand parts_of(const Operand& result, std::int64_t count);

  /// A node's weights in a layout of the tactic's. `form` tells it from the node's other layouts, and `pack`
  /// is called only if the store lacks it.
  Operand packed(const Node& node, const std::string& form, DType dtype, const Shape& shape,
                 std::function<void(std::byte*)> pack);

  /// A word that a kernel sets to make the run fail with this message.
  Operand fault(std::string message);

  void add(Step step) { fragment_.steps.push_back(std::move(step)); }

  Fragment finish() && { return std::move(fragment_); }

 private:
  Operand add_memory(Memory memory, const Shape& shape);

  Fragment fragment_;
};

/// Gathers the addresses of a step, and notes how it uses them.
class StepArguments {
 public:
  /// Each gives the address's position.
  int read(const Operand& operand);
  int write(const Operand& operand);

  int count() const { return static_cast<int>(step_.addresses.size()); }
  Step finish(decltype(Step::call) call) &&;

 private:
  Step step_;
};

/// One way to compute a problem.
struct Offer {
  std::string name;
  double seconds = 0;  ///< an estimate
  std::function<void(Job&)> prepare;
  Precision precision = Precision::fp32;
  std::size_t workspace_bytes = 0;
  /// If given, whether the values of the weights allow it. This may read them all.
  std::function<bool()> suits = nullptr;
  /// Shared by offers that differ little, so that the tuner need not time them all.
  std::string kin = {};

  /// A library's offer has no estimate, so only timing can choose it. It may turn out to refuse the work.
  bool is_foreign() const { return std::isinf(seconds); }
};

/// A family of kernels. Given a problem that outlives the offers, it makes one for each variant that fits.
using Tactic = std::vector<Offer> (*)(const Problem& problem);

/// The type in which a precision keeps operands.
DType storage_of(Precision precision);

inline std::int64_t elements_in(std::int64_t bytes, DType dtype) {
  return bytes / static_cast<std::int64_t>(size_of(dtype));
}

}  // namespace strop::cuda
