#include "cpu/tactics/tasks.h"

namespace strop::cpu {

TaskGrid TaskGrid::over(std::int64_t rows, std::int64_t panels, bool weights_outweigh_input, double seconds,
                        const Machine& machine) {
  const std::int64_t tasks = machine.task_count(seconds, rows * panels);
  const std::int64_t threads = std::min<std::int64_t>(tasks, machine.threads);
  const auto imbalance = [&](std::int64_t parts) {
    return static_cast<double>(round_up(parts, threads)) / static_cast<double>(parts);
  };
  constexpr double kCostOfRereading = 1.15;
  const bool by_panels = weights_outweigh_input ? imbalance(panels) < kCostOfRereading * imbalance(rows)
                                                : kCostOfRereading * imbalance(panels) < imbalance(rows);
  // Finer than the threads only along the axis that costs little to cut.
  if (by_panels) {
    const std::int64_t panel_parts = std::min(threads, panels);
    return {rows, panels, std::min(threads / panel_parts, rows), panel_parts};
  }
  const std::int64_t row_parts = std::min(weights_outweigh_input || rows < 4 * tasks ? threads : tasks, rows);
  return {rows, panels, row_parts, std::clamp<std::int64_t>(threads / row_parts, 1, panels)};
}

}  // namespace strop::cpu
