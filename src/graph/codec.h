#pragma once

// Plain data as bytes. A number is a varint, zigzagged if it has a sign; a float is the number that its bits
// are; a string, list or map is its length and its items; an optional is 0, or 1 and its item; a record is
// its fields.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "base/error.h"
#include "graph/fields.h"
#include "graph/ops.h"
#include "graph/polynomial.h"

namespace strop {

// The last value of each enumeration, beyond which nothing is read.
constexpr auto last_of(DType /*any*/) {
  return DType::boolean;
}
constexpr auto last_of(Function /*any*/) {
  return Function::multiply_add;
}
constexpr auto last_of(Atom::Kind /*any*/) {
  return Atom::Kind::broadcast;
}
constexpr auto last_of(op::PadMode /*any*/) {
  return op::PadMode::wrap;
}
constexpr auto last_of(op::Combine /*any*/) {
  return op::Combine::maximum;
}
constexpr auto last_of(op::Reduction /*any*/) {
  return op::Reduction::maximum;
}
constexpr auto last_of(op::Pooling /*any*/) {
  return op::Pooling::padded_average;
}
constexpr auto last_of(op::Cell /*any*/) {
  return op::Cell::gru_reset_first;
}
constexpr auto last_of(op::Interpolation /*any*/) {
  return op::Interpolation::cubic;
}
constexpr auto last_of(op::Rounding /*any*/) {
  return op::Rounding::half_up;
}
constexpr auto last_of(op::Coordinates /*any*/) {
  return op::Coordinates::crop;
}
constexpr auto last_of(op::Border /*any*/) {
  return op::Border::reflect;
}

template <class Float>
using BitsOf = std::conditional_t<sizeof(Float) == 4, std::uint32_t, std::uint64_t>;

/// `Self` derives from this, and may add overloads of `write` for types that are not plain data.
template <class Self>
class Encoder {
 public:
  template <class... Items>
  void write_all(const Items&... items) {
    (static_cast<Self*>(this)->write(items), ...);
  }

  /// All that has been written since the last call.
  std::string take_bytes() { return std::exchange(bytes_, {}); }

 protected:
  void write(const std::string& text) {
    write(text.size());
    bytes_ += text;
  }

  template <class T>
  void write(const std::optional<T>& item) {
    write(item.has_value());
    if (item) {
      write_all(*item);
    }
  }

  template <class Key, class Item>
  void write(const std::pair<Key, Item>& entry) {
    write_all(entry.first, entry.second);
  }

  template <class T>
  void write(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      write(std::bit_cast<BitsOf<T>>(value));
    } else if constexpr (std::is_signed_v<T>) {
      write((static_cast<std::uint64_t>(value) << 1) ^ (value < 0 ? ~std::uint64_t{0} : 0));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      auto rest = static_cast<std::uint64_t>(value);
      for (; rest >= 0x80; rest >>= 7) {
        bytes_ += static_cast<char>(rest | 0x80);
      }
      bytes_ += static_cast<char>(rest);
    } else if constexpr (Record<T>) {
      for_each_field(value, [this](const auto& field) { this->write_all(field); });
    } else {
      if constexpr (!std::is_aggregate_v<T>) {
        write(value.size());  // which a std::array's type tells
      }
      for (const auto& item : value) {
        write_all(item);
      }
    }
  }

 private:
  std::string bytes_;
};

/// Reads what Encoder writes, from bytes that cannot be trusted. `Self` may add overloads of `read`.
template <class Self>
class Decoder {
 public:
  explicit Decoder(std::span<const std::byte> bytes) : bytes_(bytes) {}

  template <class T>
  T next() {
    T value = {};
    static_cast<Self*>(this)->read(value);
    return value;
  }

  bool is_at_end() const { return bytes_.empty(); }
  void require_end() const { require(bytes_.empty(), "{} bytes follow its end", bytes_.size()); }

 protected:
  void read(std::string& text) {
    const std::size_t length = next_length();
    text.assign(reinterpret_cast<const char*>(bytes_.data()), length);
    bytes_ = bytes_.subspan(length);
  }

  template <class T>
  void read(std::optional<T>& item) {
    item = next<bool>() ? std::optional(next<T>()) : std::nullopt;
  }

  template <class Key, class Item>
  void read(std::map<Key, Item>& map) {
    for (std::size_t left = next_length(); left > 0; --left) {
      Item& item = map[next<Key>()];
      item = next<Item>();
    }
  }

  template <class T>
  void read(T& value) {
    Self& self = *static_cast<Self*>(this);
    if constexpr (std::is_floating_point_v<T>) {
      value = std::bit_cast<T>(next<BitsOf<T>>());
    } else if constexpr (std::is_signed_v<T>) {
      const auto zigzag = next<std::make_unsigned_t<T>>();
      value = static_cast<T>((zigzag >> 1) ^ -(zigzag & 1));
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(next_up_to(std::numeric_limits<T>::max()));
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(next_up_to(static_cast<std::uint64_t>(last_of(value))));
    } else if constexpr (Record<T>) {
      for_each_field(value, [&](auto& field) { self.read(field); });
    } else if constexpr (std::is_aggregate_v<T>) {
      for (auto& item : value) {
        self.read(item);
      }
    } else {
      for (std::size_t left = next_length(); left > 0; --left) {
        self.read(value.emplace_back());
      }
    }
  }

  std::uint64_t next_up_to(std::uint64_t most) {
    std::uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      require(!bytes_.empty(), "it ends too soon");
      const auto byte = static_cast<std::uint64_t>(bytes_.front());
      bytes_ = bytes_.subspan(1);
      number |= (byte & 0x7F) << shift;
      if (byte < 0x80) {
        require(number <= most, "it has {} where the most is {}", number, most);
        return number;
      }
    }
    fail("a number is too long");
  }

  std::size_t next_below(std::size_t count) {
    require(count > 0, "it refers to something that it lacks");
    return next_up_to(count - 1);
  }

  /// Every item of a list takes at least a byte.
  std::size_t next_length() {
    const auto length = next<std::uint64_t>();
    require(length <= bytes_.size(), "it ends too soon");
    return length;
  }

 private:
  std::span<const std::byte> bytes_;
};

struct PlainEncoder : Encoder<PlainEncoder> {
  using Encoder::write;
};

struct PlainDecoder : Decoder<PlainDecoder> {
  using Decoder::Decoder;
  using Decoder::read;
};

}  // namespace strop
