#include "import/tflite/variables.h"

#include <utility>

#include "base/error.h"

namespace strop::tflite {

Value* Variables::find(const std::string& name) const {
  const auto found = values_.find(name);
  return found != values_.end() ? found->second : nullptr;
}

Value* Variables::declare(const std::string& name, Tensor initial) {
  return values_[name] = graph_->add_state(name, std::move(initial));
}

Operands Variables::appended_to(Operands list) const {
  for (const auto& [name, value] : values_) {
    list.emplace_back(value);
  }
  return list;
}

Operands Variables::take_from(Operands list) {
  const std::size_t first = list.size() - values_.size();
  std::size_t next = first;
  for (auto& [name, value] : values_) {
    value = tensorflow::as_tensor(list[next++]);
  }
  list.resize(first);
  return list;
}

void Variables::set_next_states() const {
  for (const State& state : graph_->states()) {
    Value* next = find(state.name);
    if (next == nullptr) {
      continue;
    }
    if (!is_constant(next->shape)) {
      throw NeedsShapes();
    }
    require(next->type() == state.current->type(), "variable '{}' starts as {}, but is assigned {}",
            state.name, to_string(state.current->type()), to_string(next->type()));
    graph_->set_next_state(state.current, next);
  }
}

}  // namespace strop::tflite
