#pragma once

// A graph as the bytes that an engine file holds.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "graph/graph.h"
#include "graph/plugins.h"

namespace strop {

/// Keeps the elements of a constant or of a state's initial value, and gives a number to find them by.
using StoreTensor = std::function<std::uint64_t(const Tensor& tensor)>;

/// The tensor stored under `key`, which must have this type and shape. All three come from the bytes being
/// read, so they cannot be trusted.
using FetchTensor = std::function<Tensor(std::uint64_t key, DType dtype, const Shape& shape)>;

/// The graph with its subgraphs, symbols, ids, sources, ports and states. `store` is called once for each
/// constant and state. Equal graphs give equal bytes, in any process.
std::string serialize(const Graph& graph, const StoreTensor& store);

/// Reads what `serialize` wrote, with new symbols, and without touching the elements of any tensor. Types
/// are inferred again and the graph is verified, so damaged bytes give an Error or a valid graph.
Graph deserialize(std::span<const std::byte> bytes, const FetchTensor& fetch, const Plugins& plugins = {});

}  // namespace strop
