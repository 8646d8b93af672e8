// Most operators work in any order of axes. From each Transpose, this pass floods the region of such nodes
// on one side of it with the order from the other side, prices the Transposes that the region's border
// would then need, and reorders the region if they cost less than today's. The cost only ever falls.

#include <algorithm>
#include <set>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "passes/axes.h"
#include "passes/query.h"
#include "passes/reorder.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

// Costs for each element, where a Transpose that moves the last axis costs 1.
constexpr double kRowCopyCost = 0.5;      // A Transpose that keeps the last axis is often a view.
constexpr double kStridedCost = 0.25;     // Softmax or Normalize along axes other than the last.
constexpr double kSplitChainCost = 1e-3;  // Breaks ties, in favour of element-wise nodes that can fuse.

/// How far a region spreads. Where the widest does not pay, a part of it may.
enum class Reach : std::uint8_t { everything, element_wise, chain };

struct Region {
  std::vector<Node*> nodes;
  std::unordered_map<const Node*, Orders> orders;

  const Orders* orders_of(const Node* node) const {
    const auto entry = orders.find(node);
    return entry != orders.end() ? &entry->second : nullptr;
  }

  /// The order in which a value's axes would lie, less those of size 1.
  Axes order_of(const Value* value) const {
    const Orders* own = orders_of(value->producer);
    return essential_order(own != nullptr ? own->output : axis_range(0, value->rank()), value->shape);
  }
};

/// A use of a value, through any Transposes, and the order in which it needs the value's axes.
struct Demand {
  const Node* user = nullptr;  ///< null for an output of the graph
  Axes order;
};

std::vector<Demand> demands_on(Value* source, const Region& region) {
  std::vector<Demand> demands;
  std::vector<Reordering> pending = {{source, axis_range(0, source->rank())}};
  while (!pending.empty()) {
    const Reordering view = std::move(pending.back());
    pending.pop_back();
    if (view.source->exports > 0) {
      demands.push_back({nullptr, view.order});
    }
    for (const Node* user : view.source->users) {
      if (const auto* transpose = user->as<op::Transpose>()) {
        pending.push_back({user->output(), permuted(view.order, transpose->permutation)});
      } else if (const Orders* orders = region.orders_of(user)) {
        // All the parts of a Concat, however many, take the same order.
        const auto input = user->as<op::Concat>() != nullptr ? user->inputs.begin()
                                                             : std::ranges::find(user->inputs, view.source);
        demands.push_back(
            {user, permuted(view.order, input_order(*user, *orders, input - user->inputs.begin()))});
      } else {
        demands.push_back({user, view.order});
      }
    }
  }
  return demands;
}

/// The cost of giving each user of `source` its order, if the region were reordered.
double transposition_cost(Value* source, const Region& region) {
  const Node* producer = source->producer;
  const Axes supplied = region.order_of(source);
  if (supplied.size() < 2) {
    return 0;
  }
  double cost = 0;
  bool splits_chain = true;
  std::set<Axes> copies;
  for (const Demand& demand : demands_on(source, region)) {
    const Axes needed = essential_order(demand.order, source->shape);
    if (needed != supplied && copies.insert(needed).second) {
      cost += needed.back() == supplied.back() ? kRowCopyCost : 1;
    }
    splits_chain &= demand.user != nullptr && demand.user->as<op::Apply>() != nullptr;
  }
  if (splits_chain && !copies.empty() && producer != nullptr) {
    cost += kSplitChainCost * (takes_epilogue(producer) ? 2 : 1);
  }
  return cost * estimated_size(source);
}

double strided_work_cost(const Node& node, const Region& region) {
  const Axes axes = normalized_axes(node);
  const Value* result = node.output();
  const Axes order = region.order_of(result);
  const bool strided = !axes.empty() && !order.empty() && std::ranges::find(axes, order.back()) == axes.end();
  return strided ? kStridedCost * estimated_size(result) : 0;
}

/// Whether most uses of a value lie far beyond the region, so that pricing them for every region that reads
/// the value would take quadratic time.
bool is_widely_shared(const Value* source, const Region& region) {
  constexpr std::size_t kFewUses = 64;
  const std::size_t most = kFewUses + region.nodes.size();
  const auto has_many_uses = [&](const Node* user) {
    return user->as<op::Transpose>() != nullptr && user->output()->users.size() > most;
  };
  return region.orders_of(source->producer) == nullptr &&
         (source->users.size() > most || std::ranges::any_of(source->users, has_many_uses));
}

bool pays_to_reorder(const Region& region) {
  const Region as_it_is;
  double before = 0;
  double after = 0;
  std::unordered_set<const Value*> priced;
  const auto price = [&](Value* value, const Axes& order) {
    Value* source = behind_transposes(value).source;
    if (source->constant || priced.contains(source)) {
      return;
    }
    if (is_widely_shared(source, region)) {
      after += moves_elements(order, value->shape) ? estimated_size(value) : 0;  // at worst, one more copy
      return;
    }
    priced.insert(source);
    before += transposition_cost(source, as_it_is);
    after += transposition_cost(source, region);
  };
  for (const Node* node : region.nodes) {
    const Orders& orders = *region.orders_of(node);
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      price(node->inputs[i], input_order(*node, orders, i));
    }
    price(node->output(), orders.output);
    before += strided_work_cost(*node, as_it_is);
    after += strided_work_cost(*node, region);
  }
  constexpr double kRoundingMargin = 1 - 1e-12;
  return after < before * kRoundingMargin;
}

class LayoutChooser {
 public:
  explicit LayoutChooser(const Graph& graph) : first_new_value_(graph.value_count()) {}

  Patch operator()(Node& node, Builder& builder) {
    const auto* transpose = node.as<op::Transpose>();
    if (transpose == nullptr || is_new(node)) {
      return {};
    }
    const Reordering downstream{node.output(), inverse(behind_transposes(node.output()).order)};
    const Reordering upstream{node.inputs[0], transpose->permutation};
    for (const Reach reach : {Reach::everything, Reach::element_wise, Reach::chain}) {
      for (const Reordering& seed : {downstream, upstream}) {
        if (const Region region = flood(seed, reach); pays_to_reorder(region)) {
          return reorder(region, builder);
        }
      }
    }
    return {};
  }

 private:
  /// A node is reordered once in a sweep at most.
  bool is_new(const Node& node) const { return node.output()->index >= first_new_value_; }

  /// The nodes that a value's order spreads to. Empty where an earlier flood has been the same way, so
  /// that a region is priced once rather than once for each Transpose on its border.
  Region flood(const Reordering& seed, Reach reach) {
    Region region;
    std::unordered_set<const Value*> reached;
    std::vector<Reordering> pending = {seed};
    const auto join = [&](Node* node, const Reordering& via) {
      if (node == nullptr || is_new(*node) || region.orders.contains(node) ||
          (reach != Reach::everything && node->as<op::Apply>() == nullptr)) {
        return;
      }
      const std::optional<Orders> orders = orders_for(*node, via.source, via.order);
      if (!orders || !tried_.emplace(node->index, reach, orders->output).second) {
        return;
      }
      region.nodes.push_back(node);
      region.orders.emplace(node, *orders);
      pending.push_back({node->output(), orders->output});
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        pending.push_back({node->inputs[i], input_order(*node, *orders, i)});
      }
    };
    while (!pending.empty()) {
      const Reordering via = std::move(pending.back());
      pending.pop_back();
      const Value* value = via.source;
      const bool spreads = !value->constant && moves_elements(via.order, value->shape) &&
                           (reach != Reach::chain || value->has_one_use() || value == seed.source);
      if (spreads && reached.insert(value).second) {
        join(value->producer, via);
        std::ranges::for_each(value->users, [&](Node* user) { join(user, via); });
      }
    }
    return region;
  }

  /// Leaves the Transposes inside the region in pairs, for the movement rules to cancel.
  static Patch reorder(const Region& region, Builder& builder) {
    Patch patch;
    for (const Node* node : region.nodes) {
      builder.set_sources(node->sources);
      patch.replacements.push_back(
          {node->output(), build_reordered(builder, *node, *region.orders_of(node))});
    }
    return patch;
  }

  std::size_t first_new_value_;
  std::set<std::tuple<std::size_t, Reach, Axes>> tried_;
};

}  // namespace

Rules layout_rules(const Graph& graph) {
  return {{"reorder a region", LayoutChooser(graph)}};
}

}  // namespace strop::passes
