#include <algorithm>
#include <unordered_set>

#include "passes/axes.h"
#include "passes/query.h"
#include "passes/rules.h"

namespace strop::passes {
namespace {

/// A product with constant weights, its bias and its activation.
struct Head {
  std::vector<const Node*> nodes;
  Value* bias = nullptr;
  const Node* activation = nullptr;

  const Node& product() const { return *nodes.front(); }
  Value* result() const { return nodes.back()->output(); }
  const Dim& width() const { return result()->shape.back(); }
};

bool is_activation(const Node* node, const Value* x) {
  return node->as<op::Apply>() != nullptr && node->inputs[0] == x && node->output()->type() == x->type() &&
         std::all_of(node->inputs.begin() + 1, node->inputs.end(),
                     [](const Value* v) { return scalar_of(v).has_value(); });
}

std::optional<Head> head_of(const Node* product) {
  const auto* conv = product->as<op::Conv>();
  if (!has_constant_weights(product) || !is_cheap_to_copy(product->inputs[1]) ||
      (product->as<op::MatMul>() == nullptr && (conv == nullptr || conv->groups != 1))) {
    return std::nullopt;
  }
  Head head{.nodes = {product}};
  const auto next = [&] { return head.result()->has_one_use() ? head.result()->users[0] : nullptr; };
  if (const Node* add = next(); adds_bias(add)) {
    head.bias = add->inputs[1];
    head.nodes.push_back(add);
  }
  if (const Node* activation = next(); activation != nullptr && is_activation(activation, head.result())) {
    head.activation = activation;
    head.nodes.push_back(activation);
  }
  return head;
}

/// A wide product gains little from a sibling. It would lose more if the rest of its epilogue became a layer,
/// or if it could no longer write into a Concat.
bool gains_from_merging(const Head& head) {
  constexpr std::int64_t kNarrow = 16;
  const auto rides_along = [](const Node* user) { return holds_any<op::Apply, op::Concat>(user->op); };
  return head.width().value() < kNarrow ||
         (head.result()->exports == 0 && std::ranges::none_of(head.result()->users, rides_along));
}

/// Equal for heads that can be computed as one.
std::string signature_of(const Head& head) {
  std::string signature = to_string(head.product().op);
  if (head.activation != nullptr) {
    signature += name_of(head.activation->op);
    for (std::size_t i = 1; i < head.activation->inputs.size(); ++i) {
      signature += fmt::format(" {}", *scalar_of(head.activation->inputs[i]));
    }
  }
  return signature;
}

void merge_heads(const std::vector<Head>& heads, Builder& builder, Patch& patch) {
  const Node& first = heads.front().product();
  const bool output_major = has_transposed_weights(first.op);
  std::vector<Value*> weights;
  std::vector<Value*> biases;
  std::vector<std::string> sources;
  for (const Head& head : heads) {
    weights.push_back(head.product().inputs[1]);
    Value* bias = head.bias != nullptr ? head.bias : builder.scalar(0, DType::f32);
    biases.push_back(builder.expand(builder.reshape(bias, {product(bias->shape)}), {head.width()}));
    for (const Node* node : head.nodes) {
      sources.insert(sources.end(), node->sources.begin(), node->sources.end());
    }
  }
  builder.set_sources(sources);
  Value* merged = builder.emit(first.op, {first.inputs[0], builder.concat(weights, output_major ? 0 : -1)});
  merged = builder.add(merged, builder.concat(biases, 0));
  if (const Node* activation = heads.front().activation) {
    merged = reapplied(builder, *activation, merged);
  }
  Dim start = 0;
  for (const Head& head : heads) {
    builder.set_sources(head.nodes.back()->sources);
    patch.replacements.push_back({head.result(), builder.slice(merged, -1, start, head.width())});
    start = start + head.width();
  }
}

class SiblingMerger {
 public:
  Patch operator()(Node& node, Builder& builder) {
    if (!has_constant_weights(&node) || !examined_.insert(node.inputs[0]).second) {
      return {};
    }
    std::vector<Node*> users = node.inputs[0]->users;
    std::ranges::sort(users, {}, &Node::index);
    std::map<std::string, std::vector<Head>> families;
    for (const Node* user : users) {
      if (const std::optional<Head> head = head_of(user);
          head && gains_from_merging(*head) && !user->inputs[0]->constant) {
        families[signature_of(*head)].push_back(*head);
      }
    }
    Patch patch;
    for (const auto& [signature, heads] : families) {
      if (heads.size() > 1) {
        merge_heads(heads, builder, patch);
      }
    }
    return patch;
  }

 private:
  std::unordered_set<const Value*> examined_;
};

}  // namespace

Rules sibling_rules() {
  return {{"merge sibling products", SiblingMerger()}};
}

}  // namespace strop::passes
