#include "cpu/tactics/window_source.h"

#include "base/arithmetic.h"

namespace strop::cpu {

template <class T>
WindowSource<T>::WindowSource(const Geometry& geometry, const Layout& input, bool always_staged)
    : geometry_(geometry), input_(input), staged_(always_staged || geometry.is_padded()) {
  std::int64_t input_stride = *input.pitch();
  std::int64_t staged_stride = geometry.channels;
  for (int axis = 2; axis >= 0; --axis) {
    input_strides_[axis] = input_stride;
    strides_[axis] = staged_ ? staged_stride : input_stride;
    input_stride *= geometry.axes[axis].input;
    staged_stride *= geometry.axes[axis].cells();
  }
  image_stride_ = staged_ ? staged_stride : input_stride;
}

template <class T>
std::int64_t WindowSource<T>::scratch_elements(std::int64_t rows) const {
  const SlidingAxis& axis = geometry_.axes[0];
  const std::int64_t images = std::min(ceil_div(rows - 1, axis.positions) + 1, geometry_.batch);
  return staged_ ? (rows * axis.input_step + images * axis.span) * strides_[0] : 0;
}

template <class T>
const T* WindowSource<T>::open(Range rows, const Frame& frame, T* scratch, T padding) const {
  const SlidingAxis& axis = geometry_.axes[0];
  const auto image_start = [&](std::int64_t image) {
    return input_.offset + image * axis.input * input_strides_[0];
  };
  if (!staged_) {
    const std::int64_t image = rows.begin < axis.positions ? 0 : rows.begin / axis.positions;
    std::int64_t start =
        image_start(image) + (rows.begin - image * axis.positions) * axis.input_step * strides_[0];
    for (int i = 0; i < geometry_.rank; ++i) {
      start -= geometry_.axes[i].before * strides_[i];
    }
    return frame.at<T>(input_.buffer, start);
  }
  T* to = scratch;
  geometry_.for_each_image(rows, [&](std::int64_t image, Range positions) {
    const Range cells = axis.cells_under(positions);
    copy_cells(0, cells, frame.at<T>(input_.buffer, image_start(image)), to, padding);
    to += cells.size() * strides_[0];
  });
  return scratch;
}

template <class T>
void WindowSource<T>::copy_cells(int axis, Range cells, const T* from, T* to, T padding) const {
  const std::int64_t before = geometry_.axes[axis].before;
  const std::int64_t stride = strides_[axis];
  const Range real = intersection(cells, {before, before + geometry_.axes[axis].input});
  if (real.empty()) {
    std::fill_n(to, cells.size() * stride, padding);
    return;
  }
  to = std::fill_n(to, (real.begin - cells.begin) * stride, padding);
  from += (real.begin - before) * input_strides_[axis];
  const bool holds_pixels = axis + 1 == geometry_.rank;
  if (holds_pixels && stride == input_strides_[axis]) {
    to = std::copy_n(from, real.size() * stride, to);
  } else {
    for (std::int64_t cell = real.begin; cell < real.end;
         ++cell, from += input_strides_[axis], to += stride) {
      if (holds_pixels) {
        std::copy_n(from, stride, to);
      } else {
        copy_cells(axis + 1, {0, geometry_.axes[axis + 1].cells()}, from, to, padding);
      }
    }
  }
  std::fill_n(to, (cells.end - real.end) * stride, padding);
}

template class WindowSource<float>;
template class WindowSource<std::uint8_t>;

}  // namespace strop::cpu
