#pragma once

#include <memory>
#include <vector>

#include "graph/builder.h"
#include "import/tensorflow/operand.h"

namespace strop::tensorflow {

/// A TensorList or a tensor array, kept as the log of what has been written to it. Writing adds no nodes, so
/// a loop that only fills a list can hand out its items as it goes, and never copies the rest.
struct List {
  /// k items, and where they go. Of two items with one index, the later counts.
  struct Write {
    Value* indices = nullptr;  ///< int64 [k]; null means 0, 1, ..., k - 1
    Value* items = nullptr;    ///< [k, ...], or with `lengths`, the items joined along their first axis
    Value* lengths = nullptr;  ///< int64 [k]

    bool operator==(const Write&) const = default;
  };

  DType dtype = DType::f32;
  Value* size = nullptr;        ///< an int32 scalar
  bool grows = false;           ///< a write past `size` extends the list
  Value* item_shape = nullptr;  ///< as TensorFlow declares it: -1 for an open size, or alone for an open rank
  std::vector<Write> writes = {};
  /// How often this list, or another made from the same start, has been looked into.
  std::shared_ptr<int> reads = std::make_shared<int>(0);
};

/// Counts the log towards the memory limit, since each state of a list holds its own copy.
Operand to_operand(List list);

/// The list of the slices of `items` along its first axis.
List list_of(Builder& b, Value* items, bool grows = false);

/// The list with `items` [k, ...] at `indices` [k].
List with_items(Builder& b, List list, Value* indices, Value* items);

/// An int32 scalar.
Value* length_of(Builder& b, const List& list);

/// The items at `indices`, a scalar or a vector. Those never written are zeros.
Value* items_at(Builder& b, const List& list, Value* indices);

/// All the items, along a new first axis.
Value* stack_items(Builder& b, const List& list);

/// All the items joined along their first axis, and the length of each.
List::Write concatenate_items(Builder& b, const List& list);

/// Several writes as one, with `indices`; and with `lengths` if `ragged`, so that the items' lengths may
/// differ.
List::Write join_writes(Builder& b, const std::vector<List::Write>& writes, bool ragged);

/// [m, n, ...] -> [m * n, ...]
Value* merge_first_axes(Builder& b, Value* x);

}  // namespace strop::tensorflow
