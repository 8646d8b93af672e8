#pragma once

// Protocol buffers read in place. protozero checks lengths; these add the checks of wire types.

#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace strop::wire {

using Span = std::span<const std::byte>;

/// One field of a message. At most one of the accessors may be called, once.
class Field {
 public:
  explicit Field(protozero::pbf_reader& reader) : reader_(reader) {}

  std::uint32_t number() const { return reader_.tag(); }
  bool was_read() const { return was_read_; }

  Span bytes() {
    const protozero::data_view view = expect(protozero::pbf_wire_type::length_delimited).get_view();
    return std::as_bytes(std::span(view.data(), view.size()));
  }

  /// Refers to the message's own bytes.
  std::string_view view() {
    const Span span = bytes();
    return {reinterpret_cast<const char*>(span.data()), span.size()};
  }

  std::string text() { return std::string(view()); }

  /// T is float, double, or std::int64_t for any varint.
  template <class T = std::int64_t>
  T scalar() {
    if constexpr (std::is_same_v<T, float>) {
      return expect(protozero::pbf_wire_type::fixed32).get_float();
    } else if constexpr (std::is_same_v<T, double>) {
      return expect(protozero::pbf_wire_type::fixed64).get_double();
    } else {
      return expect(protozero::pbf_wire_type::varint).get_int64();
    }
  }

  /// Appends a repeated field, which a writer may or may not have packed.
  template <class T>
  void append_to(std::vector<T>& values) {
    if (reader_.wire_type() != protozero::pbf_wire_type::length_delimited) {
      values.push_back(scalar<T>());
      return;
    }
    was_read_ = true;
    const auto append = [&](auto range) { values.insert(values.end(), range.begin(), range.end()); };
    if constexpr (std::is_same_v<T, float>) {
      append(reader_.get_packed_float());
    } else if constexpr (std::is_same_v<T, double>) {
      append(reader_.get_packed_double());
    } else {
      append(reader_.get_packed_int64());
    }
  }

 private:
  protozero::pbf_reader& expect(protozero::pbf_wire_type type) {
    require(reader_.wire_type() == type, "the file is damaged: field {} has the wrong type", number());
    was_read_ = true;
    return reader_;
  }

  protozero::pbf_reader& reader_;
  bool was_read_ = false;
};

/// Calls `visit(Field&)` for each field of a message. Those that it leaves unread are skipped.
template <class Visit>
void for_each_field(Span message, Visit&& visit) {
  try {
    protozero::pbf_reader reader(reinterpret_cast<const char*>(message.data()), message.size());
    while (reader.next()) {
      Field field(reader);
      visit(field);
      if (!field.was_read()) {
        reader.skip();
      }
    }
  } catch (const protozero::exception&) {
    fail("the file is truncated or damaged; download or export it again");
  }
}

/// How many fields of a message have this number.
inline std::int64_t count_fields(Span message, std::uint32_t number) {
  std::int64_t count = 0;
  for_each_field(message, [&](const Field& field) { count += field.number() == number ? 1 : 0; });
  return count;
}

/// An entry of a map from strings to strings or messages.
struct Entry {
  std::string key;
  Span value;
};

inline Entry parse_entry(Span message) {
  Entry entry;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) {
      entry.key = field.text();
    } else if (field.number() == 2) {
      entry.value = field.bytes();
    }
  });
  return entry;
}

/// The last string with this number in a message, or an empty one.
inline std::string find_text(Span message, std::uint32_t number) {
  std::string text;
  for_each_field(message, [&](Field& field) {
    if (field.number() == number) {
      text = field.text();
    }
  });
  return text;
}

/// Every integer with this number in a message.
inline std::vector<std::int64_t> find_integers(Span message, std::uint32_t number) {
  std::vector<std::int64_t> integers;
  for_each_field(message, [&](Field& field) {
    if (field.number() == number) {
      field.append_to(integers);
    }
  });
  return integers;
}

}  // namespace strop::wire
