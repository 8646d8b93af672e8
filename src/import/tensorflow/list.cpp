#include "import/tensorflow/list.h"

#include <algorithm>

#include "base/convert.h"
#include "base/error.h"
#include "base/memory.h"
#include "import/common/movement.h"

namespace strop::tensorflow {
namespace {

using Write = List::Write;

/// Whether a vector is known to be 0, 1, 2...
bool counts_up(const Value* indices) {
  if (indices->rank() != 1) {
    return false;
  }
  if (indices->constant) {
    std::int64_t expected = 0;
    return std::ranges::all_of(to_vector<std::int64_t>(*indices->constant),
                               [&](std::int64_t index) { return index == expected++; });
  }
  const Node* producer = indices->producer;
  while (producer != nullptr && producer->as<op::Cast>() != nullptr) {
    producer = producer->inputs.front()->producer;
  }
  return producer != nullptr && producer->as<op::Iota>() != nullptr;
}

Dim count_of(const Write& write) {
  return (write.lengths != nullptr ? write.lengths : write.items)->shape[0];
}

Value* indices_of(Builder& b, const Write& write) {
  return write.indices != nullptr ? write.indices : compose::iota(b, count_of(write));
}

Dim length_dim(Builder& b, const List& list) {
  return b.dims_of(b.reshape(length_of(b, list), {})).front();
}

Dims with_first(Dims shape, const Dim& first) {
  shape.insert(shape.begin(), first);
  return shape;
}

Dims without_first(const Dims& shape) {
  return {shape.begin() + 1, shape.end()};
}

Dims declared_item_shape(Builder& b, const List& list) {
  const auto is_open = [](const Dim& size) { return is_less(size, 0) == true; };
  Dims shape = list.item_shape != nullptr ? b.dims_of(list.item_shape) : Dims{-1};
  require(std::ranges::none_of(shape, is_open), "the list is empty, and the shape of its items is unknown");
  return shape;
}

/// `base` with `items` at `indices` of its first axis.
Value* place(Builder& b, Value* base, Value* indices, Value* items,
             op::Combine combine = op::Combine::replace) {
  return b.emit(op::ScatterND{combine}, {base, b.unsqueeze(indices, {1}), items});
}

/// For each of `count` indices, the last position at which it occurs, where all are known to occur.
std::optional<std::vector<std::int64_t>> last_positions(const Value* indices, const Dim& count) {
  if (!indices->constant || !count.is_constant() || count.value() > indices->constant->size()) {
    return std::nullopt;
  }
  std::vector<std::int64_t> positions(std::max<std::int64_t>(count.value(), 0), -1);
  std::int64_t position = 0;
  for (const std::int64_t index : to_vector<std::int64_t>(*indices->constant)) {
    require(index >= 0 && index < count.value(), "index {} lies outside a list of {}", index, count.value());
    positions[index] = position++;
  }
  return std::ranges::count(positions, -1) == 0 ? std::optional(positions) : std::nullopt;
}

/// The slices of x at `indices`, or x itself where those are known to be all of them in order.
Value* select_slices(Builder& b, Value* x, Value* indices) {
  return counts_up(indices) && indices->shape[0] == x->shape[0] ? x : b.gather(x, indices, 0);
}

/// The item at a known index, if the writes since it was made have known indices too; otherwise null.
Value* find_item(Builder& b, const List& list, std::int64_t index) {
  for (auto write = list.writes.rbegin(); write != list.writes.rend(); ++write) {
    if (write->indices == nullptr || !write->indices->constant || write->lengths != nullptr) {
      return nullptr;
    }
    const std::vector<std::int64_t> indices = to_vector<std::int64_t>(*write->indices->constant);
    const auto found = std::find(indices.rbegin(), indices.rend(), index);
    if (found != indices.rend()) {
      return compose::take(b, write->items, 0, indices.rend() - found - 1);
    }
  }
  return nullptr;
}

Value* starts_of(Builder& b, Value* lengths) {
  return b.emit(op::Cumulate{.reduction = op::Reduction::sum, .axis = 0, .exclusive = true}, {lengths});
}

}  // namespace

Operand to_operand(List list) {
  struct Counted {
    Reservation room;
    List list;
  };
  const std::size_t bytes = list.writes.capacity() * sizeof(Write);
  const auto counted = std::make_shared<const Counted>(Counted{Reservation(bytes), std::move(list)});
  return std::shared_ptr<const List>(counted, &counted->list);
}

Value* merge_first_axes(Builder& b, Value* x) {
  require(x->rank() >= 2, "scalars cannot be concatenated");
  Dims shape = without_first(x->shape);
  shape[0] = shape[0] * x->shape[0];
  return b.reshape(x, shape);
}

List list_of(Builder& b, Value* items, bool grows) {
  require(items->rank() > 0, "a scalar cannot be split into a list");
  return {.dtype = items->dtype,
          .size = b.from_dim(items->shape[0], DType::i32),
          .grows = grows,
          .writes = {{.items = items}}};
}

List with_items(Builder& b, List list, Value* indices, Value* items) {
  require(indices->rank() == 1 && items->rank() > 0 && is_equal(indices->shape[0], items->shape[0]) != false,
          "there must be one index for each item");
  require(items->dtype == list.dtype, "a list of {} cannot hold {}", name_of(list.dtype),
          name_of(items->dtype));
  list.writes.push_back({counts_up(indices) ? nullptr : b.cast(indices, DType::i64), items});
  return list;
}

Value* length_of(Builder& b, const List& list) {
  if (!list.grows) {
    return list.size;
  }
  ++*list.reads;
  std::vector<Value*> ends = {b.reshape(b.cast(list.size, DType::i64), {1})};
  for (const Write& write : list.writes) {
    ends.push_back(write.indices != nullptr ? b.add(write.indices, 1.0) : b.from_dims({count_of(write)}));
  }
  return b.cast(b.reduce(op::Reduction::maximum, b.concat(ends, 0), {0}, false), DType::i32);
}

Value* items_at(Builder& b, const List& list, Value* indices) {
  ++*list.reads;
  if (indices->rank() == 0 && indices->constant) {
    if (Value* item = find_item(b, list, to_vector<std::int64_t>(*indices->constant).front())) {
      return item;
    }
  }
  return select_slices(b, stack_items(b, list), indices);
}

Value* stack_items(Builder& b, const List& list) {
  ++*list.reads;
  const Dim count = length_dim(b, list);
  std::vector<Write> writes = list.writes;
  if (writes.empty()) {
    return b.filled(0, list.dtype, with_first(declared_item_shape(b, list), count));
  }
  if (writes.front().indices == nullptr && writes.front().lengths == nullptr) {
    Value* base = compose::fit(b, writes.front().items, 0, count);
    writes.erase(writes.begin());
    if (writes.empty()) {
      return base;
    }
    const Write rest = join_writes(b, writes, false);
    return place(b, base, rest.indices, rest.items);
  }
  const Write all = join_writes(b, writes, false);
  if (const auto positions = last_positions(all.indices, count)) {
    return select_slices(b, all.items, b.constant(Tensor::of({std::ssize(*positions)}, *positions)));
  }
  Value* zeros = b.filled(0, list.dtype, with_first(without_first(all.items->shape), count));
  return place(b, zeros, all.indices, all.items);
}

Write concatenate_items(Builder& b, const List& list) {
  ++*list.reads;
  const Dim count = length_dim(b, list);
  if (list.writes.empty()) {
    return join_writes(b, {{.items = stack_items(b, list)}}, true);
  }
  const Write all = join_writes(b, list.writes, true);
  if (counts_up(all.indices) && count_of(all) == count) {
    return all;
  }

  // Each item's rows move by one offset, so the sources of all rows are a running sum of the changes in it.
  Value* zeros = b.filled(0, DType::i64, {count});
  Value* lengths = place(b, zeros, all.indices, all.lengths);
  Value* targets = starts_of(b, lengths);
  Value* offsets = b.subtract(place(b, zeros, all.indices, starts_of(b, all.lengths)), targets);
  Value* previous = b.slice(b.concat({b.from_dims({0}), offsets}, 0), 0, 0, count);
  const Dim total = b.dims_of(b.reduce(op::Reduction::sum, lengths, {0}, false)).at(0);
  Value* changes = place(b, b.filled(0, DType::i64, {total + 1}), targets, b.subtract(offsets, previous),
                         op::Combine::add);
  Value* sources = b.add(compose::iota(b, total), b.emit(op::Cumulate{}, {b.slice(changes, 0, 0, total)}));
  return {.items = b.gather(all.items, sources, 0), .lengths = lengths};
}

Write join_writes(Builder& b, const std::vector<Write>& writes, bool ragged) {
  std::vector<Value*> indices;
  std::vector<Value*> items;
  std::vector<Value*> lengths;
  for (const Write& write : writes) {
    require(ragged || write.lengths == nullptr, "a list that is concatenated cannot be read otherwise too");
    indices.push_back(indices_of(b, write));
    if (ragged && write.lengths == nullptr) {
      items.push_back(merge_first_axes(b, write.items));
      lengths.push_back(b.expand(b.from_dim(write.items->shape[1]), {count_of(write)}));
    } else {
      items.push_back(write.items);
      lengths.push_back(write.lengths);
    }
  }
  return {b.concat(indices, 0), b.concat(items, 0), ragged ? b.concat(lengths, 0) : nullptr};
}

}  // namespace strop::tensorflow
