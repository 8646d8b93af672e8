// Tensor arrays and TensorLists. An array's handle says nothing that its flow does not, so the list travels
// as the flow.

#include "import/common/movement.h"
#include "import/tensorflow/call.h"
#include "import/tensorflow/list.h"

namespace strop::tensorflow {
namespace {

Outputs list_output(List list) {
  return Operands{to_operand(std::move(list))};
}

/// The list at an input. Where an operation repeats the type and shape of the items, that adds nothing.
const List& list_input(Call& call, std::size_t index) {
  call.ignore({"dtype", "element_dtype", "element_shape", "element_shape_except0"});
  return as_list(call.operand(index));
}

/// The list at input 0, with the shape of its items from another input if that is all known.
List list_with_shape(Call& call, std::size_t shape_input) {
  List list = list_input(call, 0);
  Value* shape = call.input(shape_input);
  if (list.writes.empty() && shape->rank() == 1) {
    Builder& b = call.builder();
    const bool was_declared = list.item_shape != nullptr && list.item_shape->rank() == 1;
    list.item_shape = b.cast(shape, was_declared ? list.item_shape->dtype : shape->dtype);
    if (was_declared) {
      list.item_shape = b.apply(Function::maximum, list.item_shape, as_list(call.operand(0)).item_shape);
    }
  }
  return list;
}

List with_item(Builder& b, const List& list, Value* index, Value* item) {
  return with_items(b, list, b.reshape(index, {1}), b.unsqueeze(item, {0}));
}

Outputs concatenated(Builder& b, const List& list) {
  const List::Write all = concatenate_items(b, list);
  return std::vector{all.items, all.lengths};
}

Outputs array_create(Call& call) {
  call.ignore({"clear_after_read", "identical_element_shapes", "tensor_array_name"});
  const auto shape = call.get<PartialShape>("element_shape", PartialShape{});
  const Operand list =
      to_operand({.dtype = call.dtype("dtype"),
                  .size = call.builder().reshape(call.input(0), {}),
                  .grows = call.flag("dynamic_size"),
                  .item_shape = shape.sizes ? call.builder().from_dims(to_dims(*shape.sizes)) : nullptr});
  return Operands{list, list};
}

Outputs array_read(Call& call) {
  return items_at(call.builder(), list_input(call, 2), call.input(1));
}

Outputs array_write(Call& call) {
  return list_output(with_item(call.builder(), list_input(call, 3), call.input(1), call.input(2)));
}

Outputs array_scatter(Call& call) {
  return list_output(with_items(call.builder(), list_input(call, 3), call.input(1), call.input(2)));
}

Outputs list_reserve(Call& call) {
  return list_output(
      {.dtype = call.dtype("element_dtype"), .size = call.input(1), .item_shape = call.input(0)});
}

List empty_list(Call& call, Value* item_shape) {
  return {.dtype = call.dtype("element_dtype"),
          .size = call.builder().scalar(0, DType::i32),
          .grows = true,
          .item_shape = item_shape};
}

Outputs list_from_tensor(Call& call) {
  call.ignore({"element_dtype"});
  return list_output(list_of(call.builder(), call.input(0)));
}

Outputs list_scatter(Call& call) {
  List list = empty_list(call, call.input(2));
  if (call.operands().size() > 3) {
    list.size = call.builder().apply(Function::maximum, call.input(3), 0.0);
  }
  return list_output(with_items(call.builder(), list, call.input(1), call.input(0)));
}

Outputs list_scatter_into(Call& call) {
  List list = list_input(call, 0);
  list.grows = true;
  return list_output(with_items(call.builder(), list, call.input(2), call.input(1)));
}

Outputs list_get(Call& call) {
  return items_at(call.builder(), list_with_shape(call, 2), call.input(1));
}

Outputs list_set(Call& call) {
  List list = list_input(call, 0);
  list.grows = call.flag("resize_if_index_out_of_bounds") || list.grows;
  return list_output(with_item(call.builder(), list, call.input(1), call.input(2)));
}

Outputs list_push(Call& call) {
  List list = list_input(call, 0);
  list.grows = true;
  return list_output(with_item(call.builder(), list, length_of(call.builder(), list), call.input(1)));
}

Outputs list_pop(Call& call) {
  Builder& b = call.builder();
  Value* items = stack_items(b, list_input(call, 0));
  const Dim last = items->shape[0] - 1;
  return Operands{to_operand(list_of(b, b.slice(items, 0, 0, last))), compose::take(b, items, 0, last)};
}

Outputs list_resize(Call& call) {
  Builder& b = call.builder();
  List list = list_input(call, 0);
  if (list.writes.empty()) {
    list.size = call.input(1);
    return list_output(list);
  }
  return list_output(list_of(b, compose::fit(b, stack_items(b, list), 0, call.size(1))));
}

Outputs list_stack(Call& call) {
  call.ignore({"num_elements"});
  return stack_items(call.builder(), list_with_shape(call, 1));
}

Outputs list_concat(Call& call) {
  return concatenated(call.builder(), list_input(call, 0));
}

}  // namespace

std::vector<Operation> list_operations() {
  return {
      {"TensorArrayV3", array_create},
      {"TensorArrayReadV3", array_read},
      {"TensorArrayGatherV3", array_read},
      {"TensorArrayWriteV3", array_write},
      {"TensorArrayScatterV3", array_scatter},
      {"TensorArrayConcatV3", [](Call& call) { return concatenated(call.builder(), list_input(call, 1)); }},
      {"TensorArraySizeV3",
       [](Call& call) -> Outputs { return length_of(call.builder(), list_input(call, 1)); }},
      {"EmptyTensorList", [](Call& call) { return list_output(empty_list(call, call.input(0))); }},
      {"TensorListReserve", list_reserve},
      {"TensorListFromTensor", list_from_tensor},
      {"TensorListScatter", list_scatter},
      {"TensorListScatterV2", list_scatter},
      {"TensorListScatterIntoExistingList", list_scatter_into},
      {"TensorListGetItem", list_get},
      {"TensorListGather", list_get},
      {"TensorListSetItem", list_set},
      {"TensorListPushBack", list_push},
      {"TensorListPopBack", list_pop},
      {"TensorListResize", list_resize},
      {"TensorListStack", list_stack},
      {"TensorListConcat", list_concat},
      {"TensorListConcatV2", list_concat},
      {"TensorListLength",
       [](Call& call) -> Outputs { return length_of(call.builder(), list_input(call, 0)); }},
  };
}

}  // namespace strop::tensorflow
