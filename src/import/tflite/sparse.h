#pragma once

// Sparse weights. Their axes, which may be cut into blocks, are the levels of a tree. A dense level gives
// each parent every position as a child, and a compressed one lists the children of each. The leaves are
// stored.

#include <cstdint>
#include <vector>

#include "import/tflite/file.h"

namespace strop::tflite {

/// For each stored element, its offset in the dense tensor of `shape`.
std::vector<std::int64_t> sparse_offsets(const schema::Sparsity& sparsity, const Shape& shape);

}  // namespace strop::tflite
