#include "graph/ops.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/overloaded.h"
#include "graph/fields.h"
#include "graph/graph.h"
#include "graph/polynomial.h"

namespace strop {
namespace {

/// The name of an operator's struct. GCC and Clang both have "[... Operator = strop::op::Conv" in a
/// signature.
template <class Operator>
constexpr std::string_view struct_name() {
  constexpr std::string_view kSignature = __PRETTY_FUNCTION__;
  constexpr std::string_view kNamespace = "::op::";
  constexpr std::size_t kStart = kSignature.find(kNamespace) + kNamespace.size();
  return kSignature.substr(kStart, kSignature.find_first_of(";]", kStart) - kStart);
}
static_assert(struct_name<op::Conv>() == "Conv");

/// Writes attributes as nested lists. With `unique`, symbols and subgraphs show which one they are.
class AttributeWriter {
 public:
  explicit AttributeWriter(bool unique) : unique_(unique) {}

  std::string text_of(const Op& op) {
    text_ = name_of(op);
    if (!std::holds_alternative<op::Apply>(op)) {
      std::visit([this](const auto& attributes) { write(attributes); }, op);
    }
    return text_;
  }

 private:
  void write(const Dim& dim) { text_ += unique_ ? to_unique_string(dim) : to_string(dim); }
  void write(DType dtype) { text_ += name_of(dtype); }
  void write(const std::string& text) { text_ += unique_ ? fmt::format("{}:{}", text.size(), text) : text; }
  void write(const strop_operator* code) { text_ += code != nullptr ? "code" : "no code"; }
  void write(Function function) { text_ += name_of(function); }
  void write(const std::shared_ptr<const Graph>& graph) {
    text_ += unique_ ? fmt::format("{}", static_cast<const void*>(graph.get())) : "graph";
  }

  template <class T>
  void write(const T& value) {
    if constexpr (std::is_enum_v<T>) {
      write(static_cast<int>(value));
    } else if constexpr (std::is_arithmetic_v<T>) {
      text_ += fmt::format("{}", value);
    } else if constexpr (Record<T>) {
      text_ += '{';
      for_each_field(value, [this](const auto& field) { this->write_item(field); });
      text_ += '}';
    } else {
      text_ += '[';
      for (const auto& item : value) {
        write_item(item);
      }
      text_ += ']';
    }
  }

  template <class T>
  void write_item(const T& item) {
    text_ += text_.back() == '{' || text_.back() == '[' ? "" : ", ";
    write(item);
  }

  bool unique_;
  std::string text_;
};

template <class AnyOp, class Visit>
void for_each_dim(AnyOp& op, Visit visit) {
  std::visit([&](auto& attributes) { for_each_nested<Dim>(attributes, visit); }, op);
}

/// A result's size is the node's own where the subgraph has another in its place.
Dims own_sizes(const op::If& op) {
  Dims own;
  for (std::size_t i = 0; i < op.results.size(); ++i) {
    const Dims& shape = op.results[i].shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != op.then_branch->outputs()[i].value->shape[axis] &&
          shape[axis] != op.else_branch->outputs()[i].value->shape[axis]) {
        own.push_back(shape[axis]);
      }
    }
  }
  return own;
}

Dims own_sizes(const op::Loop& op) {
  Dims own;
  for (std::size_t i = 0; i < op.results.size(); ++i) {
    const Dims& shape = op.results[i].shape;
    const bool carried = i < static_cast<std::size_t>(op.carried_count);
    Dims inner = (carried ? op.body->inputs() : op.body->outputs())[i + 1].value->shape;
    if (!carried) {
      inner.insert(inner.begin(), 0);
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != inner[axis]) {
        own.push_back(shape[axis]);
      }
    }
  }
  return own;
}

}  // namespace

Op with_dtype(Op product, DType dtype) {
  auto* conv = std::get_if<op::IntegerConv>(&product);
  (conv != nullptr ? conv->dtype : std::get<op::IntegerMatMul>(product).dtype) = dtype;
  return product;
}

std::string_view name_of(const Op& op) {
  if (const auto* custom = std::get_if<op::Custom>(&op)) {
    return custom->name;
  }
  if (const auto* apply = std::get_if<op::Apply>(&op)) {
    return name_of(apply->function);
  }
  return std::visit([]<class Operator>(const Operator& /*op*/) { return struct_name<Operator>(); }, op);
}

std::string to_string(const Op& op) {
  return AttributeWriter(true).text_of(op);
}

std::string describe(const Op& op) {
  return AttributeWriter(false).text_of(op);
}

std::string to_string(const Type& type) {
  return fmt::format("{}[{}]", name_of(type.dtype), type.shape.empty() ? "" : to_string(type.shape));
}

Op substitute(const Op& op, const Bindings& bindings) {
  Op result = op;
  for_each_dim(result, [&](Dim& dim) { dim = dim.substitute(bindings); });
  return result;
}

std::vector<SymbolId> symbols_in(const Op& op) {
  std::vector<SymbolId> symbols;
  for_each_dim(op, [&](const Dim& dim) { std::ranges::copy(dim.symbols(), std::back_inserter(symbols)); });
  std::ranges::sort(symbols);
  symbols.erase(std::unique(symbols.begin(), symbols.end()), symbols.end());
  return symbols;
}

std::vector<SymbolId> symbols_bound_by(const Op& op) {
  const Dims own = std::visit(Overloaded{
                                  [](const op::ToDims& to_dims) { return to_dims.symbols; },
                                  [](const op::NonZero& counted) { return Dims{counted.count}; },
                                  [](const op::Unique& counted) { return Dims{counted.count}; },
                                  [](const op::NonMaxSuppression& counted) { return Dims{counted.count}; },
                                  [](const op::If& branch) { return own_sizes(branch); },
                                  [](const op::Loop& loop) { return own_sizes(loop); },
                                  [](const auto&) { return Dims{}; },
                              },
                              op);
  std::vector<SymbolId> symbols;
  for (const Dim& dim : own) {
    if (const std::optional<SymbolId> symbol = dim.symbol()) {
      symbols.push_back(*symbol);
    }
  }
  return symbols;
}

std::vector<const Graph*> subgraphs_of(const Op& op) {
  if (const auto* branch = std::get_if<op::If>(&op)) {
    return {branch->then_branch.get(), branch->else_branch.get()};
  }
  if (const auto* loop = std::get_if<op::Loop>(&op)) {
    return {loop->body.get()};
  }
  return {};
}

bool is_dynamic(const Op& op) {
  return holds_any<op::ToDims, op::NonZero, op::Unique, op::NonMaxSuppression, op::If, op::Loop>(op);
}

}  // namespace strop
