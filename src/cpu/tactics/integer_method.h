#pragma once

// The ways to multiply bytes: which the processor has, where each applies, and what it costs.

#include <string>
#include <vector>

#include "cpu/kernels/integer_product.h"
#include "cpu/tactic.h"

namespace strop::cpu {

/// The Dots that the processor has, without tiles and with them.
std::vector<Dots> vector_dots(Isa isa);
std::vector<Dots> all_dots(Isa isa);

/// Adds a tactic for each kind of Dots. The names of those that are not native end in the kind.
void add_for_each_dots(std::vector<Tactic>& table, const std::vector<Dots>& kinds, const std::string& name,
                       Access access, std::optional<Cost> (*assess)(const Problem&, Dots),
                       void (*prepare)(Job&, Dots));

/// Whether the node is an integer product of this type of x, with nothing empty, and an epilogue that fits.
bool is_integer_product_of(const Node& node, DType dtype);

/// Whether an integer product's weights and their zero points are constant.
bool has_fixed_weights(const Node& node);

/// Whether the weights' zero points are known to be the middle of their type, so that they need no work.
bool has_symmetric_weights(const Node& node);

/// The constant weights of an integer product, with a row for each tap and channel.
ByteMatrix fixed_weights_of(const Node& node);

/// The form of an integer product's panels. Products may share a matrix, but not its zero points.
std::string panel_form(const Node& node, Dots dots);

/// The time for so many rows of so many vectors of sums, each of so many quads.
double integer_seconds(Dots dots, std::int64_t rows, std::int64_t vectors, std::int64_t quads);

}  // namespace strop::cpu
