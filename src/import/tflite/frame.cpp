#include "import/tflite/frame.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "import/common/arithmetic.h"
#include "import/tflite/operators.h"
#include "import/tflite/tensors.h"

namespace strop::tflite {
namespace {

/// The entries of the tensors that are present.
std::vector<const TensorEntry*> entries_of(const std::vector<int>& indices, const Subgraph& subgraph) {
  std::vector<const TensorEntry*> entries;
  for (const int index : indices) {
    if (index != kAbsent) {
      entries.push_back(&subgraph.tensors[index]);
    }
  }
  return entries;
}

bool any_complex(const std::vector<int>& indices, const Subgraph& subgraph) {
  return std::ranges::any_of(entries_of(indices, subgraph),
                             [](const TensorEntry* tensor) { return is_complex(*tensor); });
}

bool same_quantization(const TensorEntry& first, const TensorEntry& second) {
  const std::optional<Quantization> a = quantization_of(first);
  const std::optional<Quantization> b = quantization_of(second);
  return a && b && a->scale == b->scale && a->zero_point == b->zero_point;
}

/// Whether an operator that moves elements can leave them as they are stored.
bool can_move_stored(const Operator& op, const Subgraph& subgraph) {
  std::vector<const TensorEntry*> tensors = entries_of(op.outputs, subgraph);
  if (tensors.empty() || !is_quantized(*tensors.front())) {
    return !tensors.empty() && held_type(*tensors.front()) != DType::f32;
  }
  const TensorEntry& result = *tensors.front();
  std::ranges::copy(entries_of(op.inputs, subgraph), std::back_inserter(tensors));
  return std::ranges::all_of(tensors, [&](const TensorEntry* tensor) {
    return !is_quantized(*tensor) || same_quantization(*tensor, result);
  });
}

/// Lowers an operator that moves complex numbers as two that move their parts.
Results move_complex(Frame& frame, const Operator& op, const Rule& rule) {
  Builder& b = frame.builder();
  const Operands real = rule.lower(b, Call(frame, op, View::real_part)).operands;
  const Operands imaginary = rule.lower(b, Call(frame, op, View::imaginary_part)).operands;
  Values results;
  for (std::size_t i = 0; i < real.size(); ++i) {
    results.push_back(
        compose::make_complex(b, tensorflow::as_tensor(real[i]), tensorflow::as_tensor(imaginary[i])));
  }
  return results;
}

Results apply_rule(Frame& frame, const Operator& op, const Rule& rule) {
  const Subgraph& subgraph = frame.subgraph();
  if (any_complex(op.inputs, subgraph) || any_complex(op.outputs, subgraph)) {
    require(rule.elements != Elements::real, "complex numbers are not supported here");
    if (rule.elements == Elements::moved) {
      return move_complex(frame, op, rule);
    }
  }
  const bool as_stored = rule.elements == Elements::stored ||
                         (rule.elements == Elements::moved && can_move_stored(op, subgraph));
  return rule.lower(frame.builder(), Call(frame, op, as_stored ? View::stored : View::real));
}

}  // namespace

Frame::Frame(const File& file, const Plugins& plugins, const Schedule& schedule, Builder& builder,
             Variables& variables)
    : file_(file),
      plugins_(plugins),
      schedule_(schedule),
      builder_(builder),
      variables_(variables),
      operands_(schedule.subgraph.tensors.size()) {}

Operands Frame::run(const Operands& given) {
  require(given.size() == schedule_.given.size(), "subgraph {} takes {} inputs, and is given {}",
          subgraph().index, schedule_.given.size(), given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    operands_[schedule_.given[i]] = given[i];
  }
  for (const Operator* op : schedule_.operators) {
    const std::string name = name_of(*op, subgraph());
    builder_.set_sources({name});
    with_context(fmt::format("node '{}' ({})", name, op->type), [&] { lower(*op); });
  }
  Operands results;
  for (const int tensor : schedule_.wanted) {
    results.push_back(operand_of(tensor));
  }
  return results;
}

Operands Frame::call(int subgraph, Builder& builder, Variables& variables, const Operands& inputs) {
  require_nesting(depth_ + 1);
  // A loop's body may be lowered many times, even where it has no operators, and a call makes room for all
  // of its tensors.
  constexpr std::size_t kTensorsInNode = 16;
  const Subgraph& callee = file_.subgraphs[subgraph];
  root_->operators_called_ += static_cast<std::int64_t>(
      std::max(callee.operators.size(), 1 + callee.tensors.size() / kTensorsInNode));
  require_node_count(root_->operators_called_);
  const Schedule schedule(file_, callee);
  Frame frame(file_, plugins_, schedule, builder, variables);
  frame.root_ = root_;
  frame.depth_ = depth_ + 1;
  return frame.run(inputs);
}

Operand Frame::operand_of(int tensor) {
  if (const std::optional<Operand>& known = operands_[tensor]) {
    return *known;
  }
  const TensorEntry& entry = subgraph().tensors[tensor];
  if (entry.def->is_variable()) {
    return state_of(tensor, to_dims(entry.shape));
  }
  require(has_content(entry), "tensor '{}' is read before anything computes it", entry.name);
  return operands_[tensor].emplace(builder_.constant(content_of(entry)));
}

Value* Frame::state_of(int tensor, const Dims& shape) {
  const TensorEntry& entry = subgraph().tensors[tensor];
  if (operands_[tensor] || !entry.def->is_variable()) {
    return value_of(tensor);
  }
  if (Value* current = variables_.find(state_name(tensor))) {
    return current;
  }
  const auto zero = static_cast<double>(quantization_of(entry).value_or(Quantization{}).zero_point);
  Value* initial = builder_.filled(zero, dtype_of(entry), to_dims(to_shape(shape)));
  return variables_.declare(state_name(tensor), builder_.constant_of(initial, "the initial state"));
}

void Frame::set_state(int tensor, Value* value) {
  if (subgraph().tensors[tensor].def->is_variable()) {
    variables_.assign(state_name(tensor), value);
  }
}

std::string Frame::state_name(int tensor) const {
  return fmt::format("{} in subgraph {}", subgraph().tensors[tensor].name, subgraph().index);
}

void Frame::lower(const Operator& op) {
  const Operands results = apply_rule(*this, op, *find_rule(op, plugins_)).operands;
  require(results.size() >= op.outputs.size(), "it has {} outputs, and should have {}", op.outputs.size(),
          results.size());
  for (std::size_t i = 0; i < op.outputs.size(); ++i) {
    // A tensor that the user feeds keeps that value.
    if (std::optional<Operand>& output = operands_[op.outputs[i]]; !output) {
      const TensorEntry& entry = subgraph().tensors[op.outputs[i]];
      output = is_list(entry) ? results[i] : to_stored(builder_, tensorflow::as_tensor(results[i]), entry);
    }
  }
}

}  // namespace strop::tflite
