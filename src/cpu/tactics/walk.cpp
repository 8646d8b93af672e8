#include "cpu/tactics/walk.h"

namespace strop::cpu {

Layout broadcast_to(const Layout& layout, const Shape& shape) {
  return {layout.buffer, layout.offset, shape, broadcast_strides(layout.shape, layout.strides, shape)};
}

std::vector<Layout> in_one_shape(const std::vector<Layout>& inputs, const Layout& output) {
  std::vector<Layout> layouts;
  layouts.reserve(inputs.size() + 1);
  for (const Layout& input : inputs) {
    layouts.push_back(broadcast_to(input, output.shape));
  }
  layouts.push_back(output);
  return layouts;
}

bool has_rows(const Layout& layout) {
  return layout.rank() > 0 && (layout.strides.back() == 0 || layout.strides.back() == 1);
}

void merge_axes(std::vector<Layout>& layouts, int end_axis) {
  const auto erase_axis = [&](int axis) {
    for (Layout& layout : layouts) {
      layout = without_axes(std::move(layout), axis);
    }
    --end_axis;
  };
  for (int axis = end_axis - 1; axis >= 0; --axis) {
    const auto continues_next = [&](const Layout& layout) {
      return layout.strides[axis] == layout.shape[axis + 1] * layout.strides[axis + 1];
    };
    if (layouts.front().shape[axis] == 1) {
      erase_axis(axis);
    } else if (axis + 1 < end_axis && std::ranges::all_of(layouts, continues_next)) {
      for (Layout& layout : layouts) {
        layout.shape[axis + 1] *= layout.shape[axis];
      }
      erase_axis(axis);
    }
  }
}

Layout without_axes(Layout layout, int first, int count) {
  layout.shape.erase(layout.shape.begin() + first, layout.shape.begin() + first + count);
  layout.strides.erase(layout.strides.begin() + first, layout.strides.begin() + first + count);
  return layout;
}

Layout reversed(Layout layout, int axis) {
  layout.offset += (layout.shape[axis] - 1) * layout.strides[axis];
  layout.strides[axis] *= -1;
  return layout;
}

Layout sliced(Layout layout, int axis, Range positions) {
  layout.offset += positions.begin * layout.strides[axis];
  layout.shape[axis] = positions.size();
  return layout;
}

}  // namespace strop::cpu
