#include "passes/windows.h"

#include <algorithm>

#include "passes/query.h"

namespace strop::passes {
namespace {

bool has_no_pads(const WindowAxis& axis) {
  return axis.pad_before == 0 && axis.pad_after == 0;
}

}  // namespace

bool is_unpadded(const Window& window) {
  return std::ranges::all_of(window, has_no_pads);
}

bool is_pointwise(const Window& window) {
  return window == Window(window.size());
}

bool always_reads_input(const Window& window) {
  return std::ranges::all_of(window, [](const WindowAxis& axis) {
    return has_no_pads(axis) || (axis.dilation == 1 && is_less(axis.pad_before, axis.size) == true &&
                                 is_less(axis.pad_after, axis.size) == true);
  });
}

bool pools_maxima(const Node* node) {
  return node != nullptr && is_max_pooling(node->op) && node->epilogue.empty() &&
         always_reads_input(node->as<op::Pool>()->window);
}

bool covers_image(const Window& window, const Value* image) {
  for (std::size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    if (axis.pad_before != 0 || is_less(axis.pad_after, axis.stride) != true ||
        image->shape[i + 1] != axis.size || (axis.dilation != 1 && axis.size != 1)) {
      return false;
    }
  }
  return true;
}

std::optional<PaddedWindow> window_behind_pad(const Value* x, Window window) {
  const Node* node = produced_by<op::Pad>(x);
  const std::optional<double> fill = node != nullptr ? scalar_of(node->inputs[1]) : std::nullopt;
  if (!fill || node->as<op::Pad>()->mode != op::PadMode::constant) {
    return std::nullopt;
  }
  const op::Pad& pad = *node->as<op::Pad>();
  for (const Dims* amounts : {&pad.before, &pad.after}) {
    const auto may_crop = [](const Dim& amount) { return is_less(amount, 0) != false; };
    if (amounts->front() != 0 || amounts->back() != 0 || std::ranges::any_of(*amounts, may_crop)) {
      return std::nullopt;
    }
  }
  for (std::size_t i = 0; i < window.size(); ++i) {
    window[i].pad_before = window[i].pad_before + pad.before[i + 1];
    window[i].pad_after = window[i].pad_after + pad.after[i + 1];
  }
  return PaddedWindow{node->inputs[0], *fill, std::move(window)};
}

}  // namespace strop::passes
