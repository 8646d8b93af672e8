#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cpu/machine.h"
#include "cpu/step.h"
#include "graph/graph.h"
#include "plan/placement.h"
#include "plan/precision.h"
#include "plan/weight_store.h"

namespace strop::cpu {

/// A node of fixed shapes, none of whose outputs is empty, and where it is to run.
struct Problem {
  const Node& node;
  const Machine& machine;
  /// The weights of the whole model, which decide how far away this node's will be when it runs.
  double model_bytes = 0;

  Shape input_shape(std::size_t index) const { return to_shape(node.inputs[index]->shape); }
  Shape output_shape(std::size_t index = 0) const { return to_shape(node.outputs[index]->shape); }

  /// The elements of the first output, for estimates.
  double output_size() const { return static_cast<double>(element_count(output_shape())); }
};

/// A problem whose tensors have been placed, and the steps that a tactic makes of it. Steps outlive the job
/// and its node, so they hold copies of all they need.
class Job : public Problem {
 public:
  Job(const Problem& problem, std::vector<Buffer>& buffers, WeightStore& store)
      : Problem(problem), buffers_(buffers), store_(store) {}

  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
  /// They run one after another.
  std::vector<Step> steps;

  /// Memory through which the steps hand each other results.
  Layout temporary(const Shape& shape, DType dtype = DType::f32);

  /// The node's weights in a form of `count` floats, which `fill` writes only if no plan or engine file has
  /// them yet. So read big constants nowhere else, and put all that the form depends on in `form`.
  const float* pack(const std::string& form, std::int64_t count, const std::function<void(float*)>& fill);

  /// Packed weights as a tensor, for code that takes its operands from anywhere.
  Layout adopt(const float* packed, const Shape& shape);

  const std::vector<int>& temporaries() const { return temporaries_; }
  const std::vector<Bytes>& packed() const { return packed_; }

 private:
  std::vector<Buffer>& buffers_;
  WeightStore& store_;
  std::vector<int> temporaries_;
  std::vector<Bytes> packed_;
};

/// What a tactic expects to need for a problem.
struct Cost {
  double seconds = 0;  ///< on one thread
  /// Beyond the cache-sized blocks that any kernel may stage its operands in.
  std::size_t workspace_bytes = 0;
};

/// One way to compute a node. The table of these drives selection, tuning and tests.
struct Tactic {
  std::string name;
  /// The layouts that it takes, for all inputs and outputs.
  Access access = Access::dense;
  /// Nothing, where it cannot compute the node. A tactic that packs weights accepts a node at every shape
  /// or at none, since the plans of a model share one choice.
  std::function<std::optional<Cost>(const Problem&)> assess;
  std::function<void(Job&)> prepare;
  /// For a tactic that rounds differently from a plain sum: whether that is harmless with these weights. It
  /// is asked only while a choice is open, since it reads them.
  bool (*suits)(std::span<const float> weights) = nullptr;
  /// The permit that it needs. One for int8 is never needed, since the graph decides that.
  Precision precision = Precision::fp32;
  /// False where the rounding of one term depends on the size of others, as in Winograd's transforms.
  bool plain_sum = true;
  /// How many times quicker than its rivals it must be, to make up for rounding more than they do.
  double handicap = 1;

  bool is_admitted_by(const Permit& permit) const;
};

/// Every tactic of an instruction set but the reference.
const std::vector<Tactic>& tactics(Isa isa);

/// Computes any node, slowly, and allocates as it runs.
const Tactic& reference_tactic();

/// Whether weights look trained. Whole numbers mark integer arithmetic or a selection, whose results must
/// be exact, and a NaN or infinity must not spread.
bool tolerate_rounding(std::span<const float> weights);

/// Whether the inputs and outputs are all float32, and none is empty.
bool is_plain_float(const Node& node);

/// The cost of reading the first input and writing the first output.
Cost one_pass(const Problem& problem);

/// The assessment of a tactic that has no rival.
inline std::optional<Cost> one_pass_if(bool accepts, const Problem& problem) {
  return accepts ? std::optional(one_pass(problem)) : std::nullopt;
}

/// The same for one that takes every plain float32 node of an operator.
template <class Operator>
std::optional<Cost> assess_floats(const Problem& problem) {
  return one_pass_if(problem.node.as<Operator>() != nullptr && is_plain_float(problem.node), problem);
}

}  // namespace strop::cpu
