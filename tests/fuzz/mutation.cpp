#include "fuzz/mutation.h"

#include <protozero/buffer_string.hpp>
#include <protozero/pbf_reader.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <iterator>
#include <limits>
#include <random>
#include <vector>

#include "fuzz/engine_files.h"

namespace strop::fuzz {
namespace {

using protozero::pbf_wire_type;

struct Field {
  std::uint32_t number = 0;
  pbf_wire_type type = pbf_wire_type::varint;
  std::string payload;
};

using Message = std::vector<Field>;

std::string varint(std::uint64_t number) {
  std::string bytes;
  protozero::add_varint_to_buffer(&bytes, number);
  return bytes;
}

/// Empty where the bytes are not a message.
Message decode(std::string_view bytes) {
  Message message;
  try {
    protozero::pbf_reader reader(bytes.data(), bytes.size());
    while (reader.next()) {
      Field& field = message.emplace_back(Field{reader.tag(), reader.wire_type()});
      if (field.type == pbf_wire_type::length_delimited) {
        field.payload = reader.get_string();
      } else {
        const char* const start = reader.data().data();
        reader.skip();
        field.payload.assign(start, reader.data().data());
      }
    }
  } catch (const protozero::exception&) {
    return {};
  }
  return message;
}

std::string encode(const Message& message) {
  std::string bytes;
  for (const Field& field : message) {
    bytes += varint(field.number << 3 | static_cast<std::uint32_t>(field.type));
    bytes += field.type == pbf_wire_type::length_delimited ? varint(field.payload.size()) : "";
    bytes += field.payload;
  }
  return bytes;
}

class Mutator {
 public:
  explicit Mutator(std::uint64_t seed) : random_(seed) {}

  /// Overwrites a byte, or an aligned word. Small words are preferred, since they are sizes and indices.
  std::string mutate_bytes(std::string bytes) {
    if (bytes.size() < sizeof(std::int32_t) || one_in(4)) {
      bytes.resize(std::max<std::size_t>(bytes.size(), 1));
      bytes[below(bytes.size())] = static_cast<char>(one_in(2) ? below(8) : below(256));
      return bytes;
    }
    const std::size_t width = bytes.size() >= sizeof(std::int64_t) && one_in(3) ? 8 : 4;
    char* word = nullptr;
    std::uint32_t old = 0;
    for (int tries = 0; tries < 8 && (old == 0 || old > 64); ++tries) {
      word = &bytes[below(bytes.size() / width) * width];
      std::memcpy(&old, word, sizeof old);
    }
    const std::int64_t number = one_in(4) ? near(old) : awkward_number();
    std::memcpy(word, &number, width);
    return bytes;
  }

  std::string mutate_message(Message message, const Message& donor) {
    const auto field = pick_by_size(message);
    const Field other = counterpart(*field, donor);
    const Message inner = field->type == pbf_wire_type::length_delimited ? decode(field->payload) : Message();
    if (!inner.empty() && field->payload.size() > 3 && !one_in(12)) {
      field->payload = mutate_message(inner, decode(other.payload));
    } else if (one_in(6)) {
      message.erase(field);
    } else if (one_in(6)) {
      message.insert(field, other);
    } else if (field->type == pbf_wire_type::varint) {
      field->payload = varint(awkward_number());
    } else if (other.payload != field->payload && one_in(2)) {
      *field = other;
    } else {
      field->payload = mutate_bytes(field->payload);
    }
    return encode(message);
  }

  /// Mostly changes the graph, then the manifest, and seldom the weights or the stored model.
  void mutate_blobs(std::vector<std::string>& blobs, const std::vector<std::string>& donor) {
    if (one_in(6)) {
      std::string& blob = blobs[below(blobs.size())];
      blob = mutate(blob, blob, Encoding::protocol_buffer, random_());
    } else if (one_in(3)) {
      mutate_varints(blobs[0], donor[0]);
    } else {
      mutate_varints(blobs[graph_blob(blobs)], donor[graph_blob(donor)]);
    }
  }

 private:
  /// Replaces, drops or adds a number of graph/codec.h, or puts a few of the donor's in place of others.
  void mutate_varints(std::string& bytes, std::string_view donor) {
    constexpr std::size_t kLongestSplice = 24;
    const std::size_t at = start_of_number(bytes);
    std::size_t length = 1;
    while (at + length < bytes.size() && (bytes[at + length - 1] & 0x80) != 0) {
      ++length;
    }
    const auto number = static_cast<std::uint64_t>(one_in(2) ? near(bytes[at]) : awkward_number());
    if (one_in(8)) {
      bytes.replace(at, below(kLongestSplice), donor.substr(start_of_number(donor), below(kLongestSplice)));
    } else if (one_in(12)) {
      bytes.erase(at, length);
    } else {
      const std::uint64_t zigzag = protozero::encode_zigzag64(static_cast<std::int64_t>(number));
      bytes.replace(at, one_in(12) ? 0 : length, varint(one_in(3) ? zigzag : number));
    }
  }

  /// Letters are mostly passed over, since a name decides little.
  std::size_t start_of_number(std::string_view bytes) {
    std::size_t at = 0;
    for (int tries = 0; tries < 4 && !bytes.empty(); ++tries) {
      at = below(bytes.size());
      if (std::isgraph(static_cast<unsigned char>(bytes[at])) == 0) {
        break;
      }
    }
    return at;
  }

  std::int64_t near(std::int64_t number) { return number + static_cast<std::int64_t>(below(5)) - 2; }

  std::size_t below(std::size_t count) { return random_() % count; }
  bool one_in(std::size_t count) { return below(count) == 0; }

  std::int64_t awkward_number() {
    constexpr std::size_t kMostCodes = 210;  // of an enumeration, such as TFLite's operators
    constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();
    constexpr std::int64_t kInfiniteFloat = 0x7F800000;
    constexpr auto kEdges =
        std::to_array<std::int64_t>({17, 255, 65'537, 1 << 20, 1 << 30, kInfiniteFloat - 1, kInfiniteFloat,
                                     0x7FFFFFFF, 1LL << 31, 1LL << 32, 1LL << 39, 1LL << 62, kLargest});
    if (one_in(2)) {
      return static_cast<std::int64_t>(below(12)) - 2;
    }
    if (one_in(6)) {
      return static_cast<std::int64_t>(below(kMostCodes));
    }
    const std::int64_t edge = kEdges[below(kEdges.size())];
    return one_in(4) ? -edge - 1 : edge;
  }

  /// A long field holds more to change, up to the length of a small node.
  Message::iterator pick_by_size(Message& message) {
    constexpr std::size_t kFullWeight = 64;
    while (true) {
      const auto field = message.begin() + static_cast<std::ptrdiff_t>(below(message.size()));
      if (below(kFullWeight) < field->payload.size() + 4) {
        return field;
      }
    }
  }

  /// One of the donor's fields of the same number, or else the field itself.
  Field counterpart(const Field& field, const Message& donor) {
    Message alike;
    std::ranges::copy_if(donor, std::back_inserter(alike),
                         [&](const Field& other) { return other.number == field.number; });
    return alike.empty() ? field : alike[below(alike.size())];
  }

  std::mt19937_64 random_;
};

}  // namespace

std::string mutate(std::string_view file, std::string_view donor, Encoding encoding, std::uint64_t seed) {
  std::vector<std::string> blobs = encoding == Encoding::engine ? blobs_of(file) : std::vector<std::string>();
  if (!blobs.empty()) {
    const std::vector<std::string> others = blobs_of(donor);
    Mutator(seed).mutate_blobs(blobs, others.empty() ? blobs_of(file) : others);
    return with_blobs(file, blobs);
  }
  const Message message = encoding == Encoding::protocol_buffer ? decode(file) : Message();
  return message.empty() ? Mutator(seed).mutate_bytes(std::string(file))
                         : Mutator(seed).mutate_message(message, decode(donor));
}

}  // namespace strop::fuzz
