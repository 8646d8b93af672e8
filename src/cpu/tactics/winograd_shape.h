#pragma once

#include <array>
#include <optional>
#include <vector>

#include "cpu/kernels/winograd.h"
#include "cpu/tactics/geometry.h"
#include "cpu/tactics/panels.h"

namespace strop::cpu {

/// How one axis of any convolution is brought to a form F(m, r).
///
/// A stride splits the input into phases, which count as further channels, and a transposed stride splits the
/// output likewise. A window longer than r is cut into chunks of r taps. That needs m = r, for then chunk c
/// of a tile reads the transformed input of the tile c further on, and no more has to be transformed.
///
/// A dilated window with no stride is a dense one over each of several interleaved images.
struct TiledAxis {
  ToomCook form;
  std::int64_t input_phases = 1;
  std::int64_t output_phases = 1;
  std::int64_t chunks = 1;
  std::int64_t dilation = 1;
  std::int64_t interleaved = 1;  ///< the images that have any output
  std::int64_t tiles = 1;        ///< in each of them

  std::int64_t input_tiles() const { return tiles + chunks - 1; }
};

/// A convolution as a product at each point of a form, for each group: the rows are tiles, the sum runs over
/// chunks, input phases and channels, and the columns are outputs, once for each output phase.
///
/// Tiles are cut from *sheets*. An image is one sheet, or one for each of its interleaved parts. A volume has
/// those for each plane of its output, and the planes that a window reads count as further input phases.
struct WinogradShape {
  Geometry geometry;  ///< without the planes' axis
  SlidingAxis planes;
  TiledAxis down;
  TiledAxis across;

  /// Nothing unless the node is a convolution with constant weights whose window the form suits, whatever the
  /// size of the image.
  static std::optional<WinogradShape> of(const Node& node, const WinogradForm& form);

  std::int64_t points() const { return std::int64_t{down.form.points()} * across.form.points(); }
  std::int64_t input_phases() const { return planes.size * down.input_phases * across.input_phases; }
  std::int64_t output_phases() const { return down.output_phases * across.output_phases; }
  std::int64_t group_channels() const { return geometry.channels / geometry.groups; }
  std::int64_t group_outputs() const { return geometry.outputs / geometry.groups; }
  std::int64_t tile_channels() const { return input_phases() * group_channels(); }
  std::int64_t depth() const { return down.chunks * across.chunks * tile_channels(); }
  std::int64_t sheets_per_image() const { return planes.positions * down.interleaved * across.interleaved; }
  std::int64_t tiles_per_sheet() const { return down.tiles * across.tiles; }
  std::int64_t tiles() const { return geometry.batch * sheets_per_image() * tiles_per_sheet(); }

  bool is_interleaved() const { return down.dilation > 1 || across.dilation > 1; }

  /// Whether each image is one sheet, so that rows of tiles are rows of the tensors.
  bool has_whole_images() const { return planes.input == 1 && planes.positions == 1 && !is_interleaved(); }

  /// The tiles that make up some rows of whole images, which start and end at the edges of tiles.
  Range tiles_of(Range rows) const;

  /// The first input tile that an output tile reads. Both are counted through the batch.
  std::int64_t input_tile_of(std::int64_t tile) const;

  /// All the input tiles from the first that these output tiles read to the last.
  Range input_tiles_of(Range tiles) const;

  /// Calls `use` with the transformed weights of each point in turn: these columns of one group and output
  /// phase, padded with zeros to `width`.
  void transform_weights(const MatrixView& weights, std::int64_t output_phase, Range columns,
                         std::int64_t width, const std::function<void(const MatrixView&)>& use) const;
};

}  // namespace strop::cpu
