#include "passes/program_writer.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "passes/query.h"

namespace strop::passes {
namespace {

/// Where the value, or a constant scalar equal to it, is among `values`; their number if nowhere.
std::size_t position_of(const Value* value, const std::vector<Value*>& values) {
  const std::optional<double> scalar = scalar_of(value);
  const auto found = std::ranges::find_if(values, [&](const Value* other) {
    return other == value || (scalar && scalar_of(other) == scalar && other->type() == value->type() &&
                              std::signbit(*scalar_of(other)) == std::signbit(*scalar));
  });
  return static_cast<std::size_t>(found - values.begin());
}

/// Recurses no deeper than the program is long.
class ProgramWriter {
 public:
  ProgramWriter(const std::vector<Node*>& nodes, Value* first_input)
      : nodes_(nodes), first_input_(first_input) {}

  BoundProgram write(Value* result) {
    if (first_input_ != nullptr) {
      inputs_.push_back(first_input_);
    }
    schedule(result);
    BoundProgram bound{{static_cast<int>(inputs_.size()), {}}, inputs_};
    std::vector<Value*> slots = inputs_;
    for (const Step& step : steps_) {
      Instruction instruction{step.function};
      std::ranges::transform(step.operands, instruction.operands.begin(), [&](const Value* operand) {
        return static_cast<int>(position_of(operand, slots));
      });
      bound.program.instructions.push_back(instruction);
      slots.push_back(step.result);
    }
    return bound;
  }

 private:
  struct Step {
    Function function = Function::add;
    std::vector<Value*> operands;
    Value* result = nullptr;
  };

  bool is_inner(const Value* value) const {
    return std::ranges::find(nodes_, value->producer) != nodes_.end();
  }

  bool depends_on_first(const Value* value) {
    if (!is_inner(value)) {
      return value == first_input_;
    }
    if (!depends_on_first_.contains(value)) {
      const bool depends =
          std::ranges::any_of(value->producer->inputs, [this](Value* x) { return depends_on_first(x); });
      depends_on_first_[value] = depends;
    }
    return depends_on_first_[value];
  }

  Step step_for(Value* result) {
    Step step{result->producer->as<op::Apply>()->function, result->producer->inputs, result};
    if (step.function != Function::add && step.function != Function::multiply) {
      return step;
    }
    if (depends_on_first(step.operands[1]) && !depends_on_first(step.operands[0])) {
      std::swap(step.operands[0], step.operands[1]);
    }
    for (const int side : {0, 1}) {
      const Value* term = step.operands[side];
      if (step.function == Function::add && is_inner(term) && term->has_one_use() &&
          applies(term->producer, Function::multiply) && !feeds_discontinuity(result)) {
        std::vector<Value*> operands = step_for(step.operands[side]).operands;
        operands.push_back(step.operands[1 - side]);
        return {Function::multiply_add, operands, result};
      }
    }
    return step;
  }

  void schedule(Value* value) {
    if (!is_inner(value)) {
      if (position_of(value, inputs_) == inputs_.size()) {
        inputs_.push_back(value);
      }
    } else if (std::ranges::find(steps_, value, &Step::result) == steps_.end()) {
      const Step step = step_for(value);
      std::vector<Value*> operands = step.operands;
      std::stable_partition(operands.begin(), operands.end(),
                            [this](const Value* operand) { return depends_on_first(operand); });
      std::ranges::for_each(operands, [this](Value* operand) { schedule(operand); });
      steps_.push_back(step);
    }
  }

  const std::vector<Node*>& nodes_;
  Value* first_input_;
  std::vector<Value*> inputs_;
  std::vector<Step> steps_;
  std::unordered_map<const Value*, bool> depends_on_first_;
};

}  // namespace

bool is_programmable(const Node& node) {
  return node.as<op::Apply>() != nullptr && node.inputs.back()->dtype == DType::f32;
}

BoundProgram write_program(const std::vector<Node*>& nodes, Value* result, Value* first_input) {
  return ProgramWriter(nodes, first_input).write(result);
}

}  // namespace strop::passes
