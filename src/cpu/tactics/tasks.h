#pragma once

// How a layer's work is cut into blocks, and shared out as the tasks of a step.

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "cpu/machine.h"
#include "cpu/step.h"

namespace strop::cpu {

/// Calls `visit` on nearly equal pieces of a range, none longer than `most`.
template <class Visit>
void for_each_block(Range range, std::int64_t most, const Visit& visit) {
  if (range.size() <= most) {
    visit(range);
    return;
  }
  const std::int64_t count = (range.size() + most - 1) / most;
  for (std::int64_t index = 0; index < count; ++index) {
    visit(range.piece(index, count));
  }
}

/// Things that can be cut at any multiple of a granule.
struct Items {
  std::int64_t count = 0;
  std::int64_t granule = 1;

  Range granules() const { return {0, ceil_div(count, granule)}; }

  /// The items in some of the granules, of which the very last may be short.
  Range in(Range some) const { return {some.begin * granule, std::min(some.end * granule, count)}; }
};

/// A step whose tasks share the items between them, by calling `body(range, frame)`. One thread would take
/// `seconds` for them all.
template <class Body>
Step shared_step(const Machine& machine, double seconds, Items items, Body body,
                 std::size_t scratch_bytes = 0) {
  const Range granules = items.granules();
  const std::int64_t tasks = machine.task_count(seconds, granules.size());
  auto run = [items, granules, tasks, body = std::move(body)](std::int64_t task, const Frame& frame) {
    body(items.in(tasks == 1 ? granules : granules.piece(task, tasks)), frame);
  };
  return {tasks, std::move(run), scratch_bytes};
}

/// A grid of tasks over the rows and panels of a product.
struct TaskGrid {
  std::int64_t rows = 1;
  std::int64_t panels = 1;
  std::int64_t row_parts = 1;
  std::int64_t panel_parts = 1;

  /// Threads that share out the rows each read all the weights, and those that share out the panels each read
  /// all the input; `weights_outweigh_input` says which costs more.
  static TaskGrid over(std::int64_t rows, std::int64_t panels, bool weights_outweigh_input, double seconds,
                       const Machine& machine);

  /// The step whose tasks call `body(rows, panels, frame)`.
  template <class Body>
  Step step(Body body, std::size_t scratch_bytes) const {
    auto run = [grid = *this, body = std::move(body)](std::int64_t task, const Frame& frame) {
      body(Range{0, grid.rows}.piece(task / grid.panel_parts, grid.row_parts),
           Range{0, grid.panels}.piece(task % grid.panel_parts, grid.panel_parts), frame);
    };
    return {row_parts * panel_parts, std::move(run), scratch_bytes};
  }
};

/// The bands of a layer in which each line of the output, along the last axis, needs that line of the input.
inline Bands bands_of_lines(std::int64_t lines, std::function<void(Range, const Frame&)> run) {
  return {.input_rows = lines,
          .rows = lines,
          .rows_per_image = lines,
          .input_of = [](Range rows) { return rows; },
          .run = std::move(run)};
}

}  // namespace strop::cpu
