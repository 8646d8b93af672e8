#include "import/uff/meta_graph.h"

#include <limits>

#include "base/limits.h"
#include "base/memory.h"
#include "import/common/wire.h"

namespace strop::uff {
namespace {

using tensorflow::Attribute;
using tensorflow::NodeDef;
using tensorflow::Opaque;

// The numbers of the fields that Strop reads.
namespace file_field {
enum { version = 1, graph = 4, referenced_data = 5 };
}
namespace graph_field {
enum { node = 2 };
}
namespace node_field {
enum { id = 1, input = 2, operation = 3, field = 4 };
}
namespace data_field {
enum { text = 1, number = 3, numbers = 4, flag = 5, flags = 6, integer = 7, integers = 8, blob = 9 };
enum { reference = 100, type = 101, orders = 104 };
}  // namespace data_field

Attribute type_from_code(std::int64_t code) {
  static const std::map<std::int64_t, DType> types = {
      {0x10008, DType::i8},  {0x10010, DType::i16}, {0x10020, DType::i32},
      {0x10040, DType::i64}, {0x20010, DType::f16}, {0x20020, DType::f32},
  };
  const auto found = types.find(code);
  return found != types.end() ? Attribute(found->second) : Opaque{"a type that UFF cannot express"};
}

/// The elements of a list of strings or messages.
std::vector<wire::Span> elements_of(wire::Span list) {
  std::vector<wire::Span> elements;
  wire::for_each_field(list, [&](wire::Field& field) { elements.push_back(field.bytes()); });
  return elements;
}

/// A DimensionOrders, which is a map with one entry.
std::string parse_order(wire::Span orders) {
  constexpr std::int64_t kIncrement = std::numeric_limits<std::int32_t>::max();
  std::vector<std::int64_t> axes;
  for (const wire::Span entry : elements_of(orders)) {
    wire::for_each_field(entry, [&](wire::Field& field) {
      if (field.number() == 2) {
        axes = wire::find_integers(field.bytes(), 1);
      }
    });
  }
  std::string order;
  for (const std::int64_t axis : axes) {
    if (axis == kIncrement && order.ends_with('2')) {
      order.back() = '+';
    } else {
      order += axis >= 0 && axis <= 2 ? std::to_string(axis) : "?";
    }
  }
  return order;
}

class NodeParser {
 public:
  NodeParser(std::map<std::string, wire::Span> referenced, std::shared_ptr<const void> owner)
      : referenced_(std::move(referenced)), owner_(std::move(owner)) {}

  NodeDef parse(wire::Span message) {
    NodeDef node;
    wire::for_each_field(message, [&](wire::Field& field) {
      if (field.number() == node_field::id) {
        node.name = field.text();
      } else if (field.number() == node_field::input) {
        node.inputs.push_back(field.text());
      } else if (field.number() == node_field::operation) {
        node.operation = field.text();
      } else if (field.number() == node_field::field) {
        const wire::Entry entry = wire::parse_entry(field.bytes());
        if (std::optional<Attribute> value = parse_data(entry.value, 0)) {
          node.attributes[entry.key] = std::move(*value);
        }
      }
    });
    return node;
  }

 private:
  /// A Data may hold nothing.
  std::optional<Attribute> parse_data(wire::Span message, int references) {
    constexpr int kMostReferences = 16;
    std::optional<Attribute> value;
    std::optional<std::string> key;
    wire::for_each_field(message, [&](wire::Field& field) {
      if (field.number() == data_field::reference) {
        key = field.text();
      } else {
        value = parse_value(field);
      }
    });
    if (!key) {
      // Any number of nodes may refer to one list, and each gets a copy. Only weights are shared.
      const bool is_copy = references > 0 && value && !std::holds_alternative<Bytes>(*value);
      copies_.grow(is_copy ? message.size() * sizeof(std::int64_t) : 0);
      return value;
    }
    require(referenced_.contains(*key), "the file refers to '{}', which it does not hold", *key);
    require(references < kMostReferences, "the references through '{}' never end", *key);
    return parse_data(referenced_.at(*key), references + 1);
  }

  Attribute parse_value(wire::Field& field) const {
    switch (field.number()) {
      case data_field::text:
        return field.text();
      case data_field::number:
        return field.scalar<double>();
      case data_field::flag:
        return field.scalar() != 0;
      case data_field::integer:
        return field.scalar();
      case data_field::flags:
      case data_field::integers:
        return wire::find_integers(field.bytes(), 1);
      case data_field::blob:
        return Bytes{field.bytes(), owner_};
      case data_field::type:
        return type_from_code(field.scalar());
      case data_field::numbers: {
        std::vector<double> numbers;
        wire::for_each_field(field.bytes(), [&](wire::Field& element) { element.append_to(numbers); });
        return numbers;
      }
      case data_field::orders: {
        std::vector<std::string> orders;
        for (const wire::Span element : elements_of(field.bytes())) {
          orders.push_back(parse_order(element));
        }
        return orders;
      }
      default:
        return Opaque{fmt::format("data of kind {}", field.number())};
    }
  }

  std::map<std::string, wire::Span> referenced_;
  std::shared_ptr<const void> owner_;
  Reservation copies_;
};

}  // namespace

std::vector<NodeDef> parse_meta_graph(const Bytes& content) {
  std::vector<wire::Span> graphs;
  std::map<std::string, wire::Span> referenced;
  wire::for_each_field(content.span, [&](wire::Field& field) {
    if (field.number() == file_field::version) {
      const std::int64_t version = field.scalar();
      require(version == 1, "the file has version {} of UFF, and Strop reads version 1", version);
    } else if (field.number() == file_field::graph) {
      graphs.push_back(field.bytes());
    } else if (field.number() == file_field::referenced_data) {
      const wire::Entry entry = wire::parse_entry(field.bytes());
      referenced[entry.key] = entry.value;
    }
  });
  require(graphs.size() == 1, "the file holds {} graphs, not one", graphs.size());

  require_node_count(wire::count_fields(graphs.front(), graph_field::node));
  NodeParser parser(std::move(referenced), content.owner);
  std::vector<NodeDef> nodes;
  wire::for_each_field(graphs.front(), [&](wire::Field& field) {
    if (field.number() == graph_field::node) {
      nodes.push_back(parser.parse(field.bytes()));
    }
  });
  return nodes;
}

}  // namespace strop::uff
