#include "import/tensorflow/operators.h"

#include <map>

#include "import/tensorflow/call.h"

namespace strop::tensorflow {
namespace {

using OperationTable = std::map<std::string_view, Outputs (*)(Call&)>;

const OperationTable& operation_table() {
  static const OperationTable table = [] {
    OperationTable all;
    for (const auto part :
         {activation_operations, arithmetic_operations, detection_operations, image_operations,
          index_operations, layer_operations, list_operations, logic_operations, movement_operations,
          quantization_operations, recurrent_operations, reduction_operations, signal_operations,
          source_operations}) {
      for (const Operation& operation : part()) {
        all.emplace(operation.name, operation.lower);
      }
    }
    return all;
  }();
  return table;
}

}  // namespace

bool has_operation(std::string_view operation) {
  return operation_table().contains(operation);
}

std::vector<std::string_view> operation_names() {
  std::vector<std::string_view> names;
  for (const auto& row : operation_table()) {
    names.push_back(row.first);
  }
  return names;
}

Operands lower_operands(Builder& builder, std::string_view operation, const Attributes& attributes,
                        const Operands& operands) {
  const auto row = operation_table().find(operation);
  require(row != operation_table().end(), "TensorFlow's {} is not supported", operation);
  Call call(builder, attributes, operands);
  Outputs outputs = row->second(call);
  call.require_all_read();
  return std::move(outputs.operands);
}

std::vector<Value*> lower_operation(Builder& builder, std::string_view operation,
                                    const Attributes& attributes, const std::vector<Value*>& inputs) {
  std::vector<Value*> outputs;
  for (const Operand& output :
       lower_operands(builder, operation, attributes, {inputs.begin(), inputs.end()})) {
    outputs.push_back(as_tensor(output));
  }
  return outputs;
}

}  // namespace strop::tensorflow
