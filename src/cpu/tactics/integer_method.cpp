#include "cpu/tactics/integer_method.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "cpu/amx.h"
#include "cpu/tactics/integer_epilogue.h"
#include "graph/query.h"

namespace strop::cpu {
namespace {

const std::uint8_t* bytes_in(const Value* constant) {
  return reinterpret_cast<const std::uint8_t*>(constant->constant->data());
}

}  // namespace

std::vector<Dots> vector_dots(Isa isa) {
  return has_byte_dots(isa) ? std::vector{Dots::native, Dots::widened} : std::vector{Dots::widened};
}

std::vector<Dots> all_dots(Isa isa) {
  std::vector<Dots> kinds = vector_dots(isa);
  if (isa == Isa::avx512 && has_byte_tiles()) {
    kinds.push_back(Dots::tiles);
  }
  return kinds;
}

void add_for_each_dots(std::vector<Tactic>& table, const std::vector<Dots>& kinds, const std::string& name,
                       Access access, std::optional<Cost> (*assess)(const Problem&, Dots),
                       void (*prepare)(Job&, Dots)) {
  constexpr std::array kEndings = {"", "_widened", "_tiles"};
  for (const Dots dots : kinds) {
    table.push_back({.name = name + kEndings[static_cast<std::size_t>(dots)],
                     .access = access,
                     .assess = [=](const Problem& problem) { return assess(problem, dots); },
                     .prepare = [=](Job& job) { prepare(job, dots); },
                     .precision = Precision::int8});
  }
}

bool is_integer_product_of(const Node& node, DType dtype) {
  return is_integer_product(node.op) && node.inputs[0]->dtype == dtype && IntegerEpilogue::takes(node) &&
         product(node.inputs[0]->shape) != 0 && product(node.inputs[1]->shape) != 0;
}

bool has_fixed_weights(const Node& node) {
  return node.inputs[1]->constant && node.inputs[3]->constant;
}

bool has_symmetric_weights(const Node& node) {
  const Value* zero_points = node.inputs[3];
  const std::uint8_t middle = zero_points->dtype == DType::i8 ? 0 : 128;
  return zero_points->constant &&
         std::all_of(bytes_in(zero_points), bytes_in(zero_points) + zero_points->constant->size(),
                     [=](std::uint8_t zero_point) { return zero_point == middle; });
}

ByteMatrix fixed_weights_of(const Node& node) {
  const std::int64_t columns = node.output()->shape.back().value();
  const std::int64_t rows = node.inputs[1]->constant->size() / columns;
  const bool by_columns = has_transposed_weights(node.op);
  return {.data = bytes_in(node.inputs[1]),
          .rows = rows,
          .columns = columns,
          .row_stride = by_columns ? 1 : columns,
          .column_stride = by_columns ? rows : 1,
          .is_signed = node.inputs[1]->dtype == DType::i8,
          .zero_points = bytes_in(node.inputs[3]),
          .zero_point_stride = node.inputs[3]->rank()};
}

std::string panel_form(const Node& node, Dots dots) {
  const std::string form = dots == Dots::tiles ? "tiles" : "quads";
  return has_symmetric_weights(node) ? form : form + " of " + std::to_string(node.id);
}

double integer_seconds(Dots dots, std::int64_t rows, std::int64_t vectors, std::int64_t quads) {
  constexpr std::int64_t kToRequantize = 4;
  std::int64_t instructions = rows * vectors * (quads * (dots == Dots::native ? 1 : 3) + kToRequantize);
  if (dots == Dots::tiles) {
    // Tiles peak at eight times the vectors' rate, and half of that is assumed. Rows are gathered first.
    const std::int64_t steps = ceil_div(quads * kQuad, TileUnit::kTerms);
    instructions =
        round_up(rows, TileUnit::kRows) * vectors * (4 * steps + 2 * kToRequantize) + rows * (4 * steps + 16);
  }
  return Machine::seconds_for_vectors(static_cast<double>(instructions));
}

}  // namespace strop::cpu
