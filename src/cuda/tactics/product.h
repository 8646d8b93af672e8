#pragma once

#include <optional>

#include "cuda/tactics/slide.h"

namespace strop::cuda {

/// A convolution or matrix product as `groups` products, each of windows and columns of weights.
struct Product {
  const Chip* chip = nullptr;
  Precision precision = Precision::fp32;

  /// Its channels are the last axis, and the axes of a window come right after the first.
  Operand left;
  Matrix images_and_groups;
  int window_axes = 0;
  Slides slides;
  std::int64_t outputs = 1;  ///< of one group
  /// Whether the groups are the matrices of a batch, which follow each other in the result's rows.
  bool batched = false;

  /// The node, if its weights are packed. Otherwise `right` is [groups..., outputs, channels].
  const Node* packed_node = nullptr;
  Operand right;
  std::optional<Operand> zero_point;  ///< of an int8 product's left side

  Formula finish;
  std::optional<op::Pooling> pooling;
  Formula pool_finish;
  Operand output;

  /// Nothing unless the problem is a product that the kernels can express.
  static std::optional<Product> of(const Problem& problem);

  /// That of left [..., M, K] and right [..., N, K]. The result has the formula's shape.
  static Product of_matrices(const Chip& chip, Precision precision, const Operand& left, const Operand& right,
                             Formula finish);

  DType storage() const { return storage_of(precision); }
  std::int64_t images() const { return count_along(left.shape(), images_and_groups.rows); }
  std::int64_t groups() const { return count_along(left.shape(), images_and_groups.columns); }
  std::int64_t channels() const { return left.shape().back(); }

  /// The elements of the widest load.
  std::int64_t piece() const { return elements_in(16, storage()); }

  /// The channels, and zeros up to a size that can be copied in aligned pieces.
  std::int64_t padded_channels() const;

  std::int64_t rows() const { return images() * slides.all(&Slide::places) * slides.all(&Slide::pool); }
  std::int64_t columns() const { return outputs * slides.all(&Slide::phases); }
  std::int64_t depth() const { return padded_channels() * slides.all(&Slide::size); }

  /// The depth, and zeros up to a whole piece.
  std::int64_t pitch() const;

  double multiply_adds() const;
  /// All that it must read and write.
  double bytes() const;

  /// Whether `left` must be copied to have the type, padding and alignment that tiles need.
  bool needs_staging() const;

  /// The left side as tiles need it. Adds a kernel if that takes a copy.
  Operand staged_left(Job& job) const;

  /// The right side as [groups..., columns, pitch] in the storage type: packed, copied by a kernel, or as is.
  Operand staged_right(Job& job) const;

  /// Those of an int8 product's packed weights, as [groups, columns].
  Operand column_sums(Job& job) const;
};

/// The offers of tiled kernels for a product, the quickest by estimate first. There is at least one.
std::vector<Offer> tilings_of(const Product& product);

}  // namespace strop::cuda
