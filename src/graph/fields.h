#pragma once

// Reaches the fields of an aggregate, so that work on attributes is written once for all operators.

#include <cstddef>
#include <ranges>
#include <type_traits>

namespace strop {

/// Converts to the type of any field. Never evaluated.
struct AnyField {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor): converting is its purpose
};

/// The most initialisers that T takes.
template <class T, class... Fields>
constexpr std::size_t field_count() {
  if constexpr (requires { T{Fields{}..., AnyField{}}; }) {
    return field_count<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

/// A struct of plain fields, as opposed to a std::vector or std::array.
template <class T>
concept Record = std::is_aggregate_v<T> && !std::ranges::range<T>;

/// Calls `visit` on each field in order.
template <Record T, class Visit>
void for_each_field(T& record, Visit&& visit) {
  constexpr std::size_t kCount = field_count<std::remove_const_t<T>>();
  [[maybe_unused]] const auto visit_all = [&](auto&... fields) { (visit(fields), ...); };
  if constexpr (kCount == 1) {
    auto& [a] = record;
    visit_all(a);
  } else if constexpr (kCount == 2) {
    auto& [a, b] = record;
    visit_all(a, b);
  } else if constexpr (kCount == 3) {
    auto& [a, b, c] = record;
    visit_all(a, b, c);
  } else if constexpr (kCount == 4) {
    auto& [a, b, c, d] = record;
    visit_all(a, b, c, d);
  } else if constexpr (kCount == 5) {
    auto& [a, b, c, d, e] = record;
    visit_all(a, b, c, d, e);
  } else if constexpr (kCount == 6) {
    auto& [a, b, c, d, e, f] = record;
    visit_all(a, b, c, d, e, f);
  } else if constexpr (kCount == 7) {
    auto& [a, b, c, d, e, f, g] = record;
    visit_all(a, b, c, d, e, f, g);
  } else if constexpr (kCount == 8) {
    auto& [a, b, c, d, e, f, g, h] = record;
    visit_all(a, b, c, d, e, f, g, h);
  } else {
    static_assert(kCount == 0, "for_each_field needs a case for this many fields");
  }
}

/// Calls `visit` on everything of type Wanted within `value`, however deep in records and lists.
template <class Wanted, class T, class Visit>
void for_each_nested(T& value, Visit& visit) {
  if constexpr (std::is_same_v<std::remove_const_t<T>, Wanted>) {
    visit(value);
  } else if constexpr (std::ranges::range<T>) {
    for (auto& item : value) {
      for_each_nested<Wanted>(item, visit);
    }
  } else if constexpr (Record<T>) {
    for_each_field(value, [&](auto& field) { for_each_nested<Wanted>(field, visit); });
  }
}

}  // namespace strop
