#include "plan/sparsity.h"

namespace strop {

bool is_rectified(const Value& value) {
  for (const Node* node = value.producer; node != nullptr; node = node->inputs[0]->producer) {
    const auto* chain = node->as<op::Elementwise>();
    const Program& program = chain != nullptr ? chain->program : node->epilogue;
    if (!program.empty()) {
      const Function last = program.instructions.back().function;
      return last == Function::maximum || last == Function::clamp;
    }
    if (node->as<op::Reshape>() == nullptr && node->as<op::Transpose>() == nullptr &&
        node->as<op::Pool>() == nullptr) {
      break;
    }
  }
  return false;
}

}  // namespace strop
