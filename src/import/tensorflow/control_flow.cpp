#include "import/tensorflow/control_flow.h"

#include <algorithm>

#include "base/convert.h"
#include "base/error.h"
#include "import/tensorflow/list.h"

namespace strop::tensorflow {
namespace {

bool is_list(const Operand& operand) {
  return std::holds_alternative<std::shared_ptr<const List>>(operand);
}

/// An operand as one tensor, which can cross the edge of a subgraph.
Value* pack(Builder& b, const Operand& operand) {
  return is_list(operand) ? stack_items(b, as_list(operand)) : as_tensor(operand);
}

/// What `pack` made of something like `model`.
Operand unpack(Builder& b, Value* packed, const Operand& model) {
  return is_list(model) ? to_operand(list_of(b, packed, as_list(model).grows)) : packed;
}

/// A boolean scalar: whether the selector has the selection's value.
Value* condition_of(Builder& b, const Selection& selection) {
  Value* selector = b.reshape(selection.selector, {});
  if (selector->dtype == DType::boolean) {
    return selection.value != 0 ? selector : b.apply(Function::bit_not, selector);
  }
  return b.apply(Function::equal, b.cast(selector, DType::i32), static_cast<double>(selection.value));
}

/// Lowers a while loop, choosing for each variable the cheapest way from one trip to the next.
class LoopLowering {
 public:
  explicit LoopLowering(const WhileLoop& loop) : loop_(loop) {
    for (const WhileLoop::Variable& variable : loop.variables) {
      Slot slot = {.initial = variable.initial};
      if (variable.is_invariant) {
        slot.way = Way::captured;
      } else if (is_list(variable.initial)) {
        slot.way = variable.is_concatenated ? Way::appended : Way::stacked;
      }
      slots_.push_back(slot);
    }
  }

  /// Only a built body shows which lists it does more to than fill. Those must be carried whole, so the loop
  /// is begun again.
  Operands lower(Builder& b) {
    while (true) {
      try {
        return final_values(b, attempt(b));
      } catch (const MustBeCarried& signal) {
        carry_whole(b, *signal.slot);
      }
    }
  }

 private:
  enum class Way : std::uint8_t {
    captured,  ///< it never changes
    carried,   ///< as one tensor
    stacked,   ///< a list that is only filled: the loop stacks the indices and the items
    appended,  ///< likewise, but it stacks the indices and the lengths, and carries the items' elements
  };

  struct Slot {
    Operand initial;
    Way way = Way::carried;
    std::optional<std::size_t> writes_per_trip = std::nullopt;
    std::optional<Dims> written_shape = std::nullopt;  ///< of the last trip's items, joined
    bool grows = false;
  };

  struct MustBeCarried : std::exception {
    explicit MustBeCarried(Slot& list) : slot(&list) {}

    Slot* slot;
  };

  std::vector<Value*> attempt(Builder& b) {
    Operands initial;
    std::vector<Value*> carried;
    for (Slot& slot : slots_) {
      slot.writes_per_trip.reset();
      slot.written_shape.reset();
      initial.push_back(slot.initial);
      if (slot.way == Way::carried) {
        carried.push_back(pack(b, slot.initial));
      } else if (slot.way == Way::appended) {
        carried.push_back(b.filled(0, as_list(slot.initial).dtype, {0}));
      }
    }
    carried_count_ = carried.size();
    return b.loop(
        nullptr, loop_.condition(b, initial), carried,
        [&](Builder& body, Value* /*trip*/, const std::vector<Value*>& now) { return trip(body, now); });
  }

  Builder::Trip trip(Builder& b, const std::vector<Value*>& carried) {
    Operands current;
    std::vector<Value*> held;
    std::vector<int> reads_before;
    auto next_carried = carried.begin();
    for (const Slot& slot : slots_) {
      held.push_back(slot.way == Way::carried || slot.way == Way::appended ? *next_carried++ : nullptr);
      current.push_back(slot.way == Way::carried ? unpack(b, held.back(), slot.initial) : slot.initial);
      reads_before.push_back(is_list(slot.initial) ? *as_list(slot.initial).reads : 0);
    }

    const Operands next = loop_.body(b, current);
    require(next.size() == slots_.size(), "the body gives {} values for {} variables", next.size(),
            slots_.size());
    Builder::Trip trip = {.condition = loop_.condition(b, next)};
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      Slot& slot = slots_[i];
      require(next[i].index() == slot.initial.index(), "variable {} of the loop changes its kind", i);
      if (slot.way == Way::carried) {
        trip.carried.push_back(pack(b, next[i]));
      } else if (slot.way != Way::captured) {
        hand_out(b, slot, as_list(next[i]), held[i], trip);
      }
    }
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      Slot& slot = slots_[i];
      if (slot.written_shape && *as_list(slot.initial).reads != reads_before[i]) {
        throw MustBeCarried(slot);
      }
    }
    return trip;
  }

  /// Adds to `trip` what the body wrote to a list that is not carried.
  static void hand_out(Builder& b, Slot& slot, const List& next, Value* elements, Builder::Trip& trip) {
    const List& initial = as_list(slot.initial);
    const auto [old_end, new_start] = std::ranges::mismatch(initial.writes, next.writes);
    const std::size_t writes = next.writes.end() - new_start;
    slot.grows = next.grows;
    if (next.reads != initial.reads || next.size != initial.size || old_end != initial.writes.end() ||
        slot.writes_per_trip.value_or(writes) != writes) {
      throw MustBeCarried(slot);
    }
    slot.writes_per_trip = writes;
    if (writes > 0) {
      const List::Write write = join_writes(b, {new_start, next.writes.end()}, slot.way == Way::appended);
      slot.written_shape = write.items->shape;
      trip.stacked.push_back(write.indices);
      trip.stacked.push_back(slot.way == Way::appended ? write.lengths : write.items);
      if (slot.way == Way::appended) {
        elements = b.concat({elements, b.reshape(write.items, {product(write.items->shape)})}, 0);
      }
    }
    if (slot.way == Way::appended) {
      trip.carried.push_back(elements);
    }
  }

  static void carry_whole(Builder& b, Slot& slot) {
    List list = as_list(slot.initial);
    list.grows = slot.grows;
    if (list.writes.empty() && slot.way == Way::stacked && slot.written_shape) {
      list.item_shape = b.from_dims(to_dims(item_shape(slot)));
    }
    slot.initial = to_operand(list);
    slot.way = Way::carried;
  }

  /// What follows the first axis of the written items. Symbols might be the body's own, so none will do.
  static Shape item_shape(const Slot& slot) {
    return to_shape({slot.written_shape->begin() + 1, slot.written_shape->end()});
  }

  Operands final_values(Builder& b, const std::vector<Value*>& results) const {
    Operands values;
    auto carried = results.begin();
    auto stacked = results.begin() + static_cast<std::ptrdiff_t>(carried_count_);
    for (const Slot& slot : slots_) {
      Value* held = slot.way == Way::carried || slot.way == Way::appended ? *carried++ : nullptr;
      if (slot.way == Way::carried) {
        values.push_back(unpack(b, held, slot.initial));
      } else if (!slot.written_shape) {
        values.push_back(slot.initial);
      } else {
        values.push_back(to_operand(filled_list(b, slot, stacked[0], stacked[1], held)));
        stacked += 2;
      }
    }
    return values;
  }

  static List filled_list(Builder& b, const Slot& slot, Value* indices, Value* content, Value* elements) {
    List::Write write = {merge_first_axes(b, indices), merge_first_axes(b, content)};
    if (slot.way == Way::appended) {
      Dims shape = to_dims(item_shape(slot));
      shape.insert(shape.begin(), floor_div(elements->shape[0], max(product(shape), 1)));
      write = {write.indices, b.reshape(elements, shape), write.items};
    }
    List list = as_list(slot.initial);
    list.grows = slot.grows;
    list.writes.push_back(write);
    return list;
  }

  const WhileLoop& loop_;
  std::vector<Slot> slots_;
  std::size_t carried_count_ = 0;
};

}  // namespace

Operands lower_selection(Builder& b, std::span<const Selection> selections) {
  Value* condition = nullptr;
  while (selections.size() > 1) {
    condition = condition_of(b, selections.front());
    if (!condition->constant) {
      break;
    }
    const bool is_chosen = to_vector<bool>(condition->constant.value()).front();
    selections = is_chosen ? selections.first(1) : selections.subspan(1);
  }
  if (selections.size() == 1) {
    return selections.front().lower(b);
  }

  Operands models;
  const auto packing = [&](std::span<const Selection> part) -> Builder::Branch {
    return [&models, part](Builder& inner) {
      models = lower_selection(inner, part);
      std::vector<Value*> packed;
      for (const Operand& result : models) {
        packed.push_back(pack(inner, result));
      }
      return packed;
    };
  };
  const std::vector<Value*> packed =
      b.branch(condition, packing(selections.first(1)), packing(selections.subspan(1)));
  Operands results;
  for (std::size_t i = 0; i < packed.size(); ++i) {
    results.push_back(unpack(b, packed[i], models.at(i)));
  }
  return results;
}

Value* truth_of(Builder& b, Value* x) {
  return b.cast(x->rank() == 0 ? x : b.from_dim(product(x->shape)), DType::boolean);
}

Operands lower_loop(Builder& b, const WhileLoop& loop) {
  return LoopLowering(loop).lower(b);
}

}  // namespace strop::tensorflow
