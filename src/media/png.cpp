// As with libjpeg, an exception takes the place of libpng's longjmp.

#include <png.h>

#include <cstring>
#include <string>

#include "base/error.h"
#include "media/decoders.h"

namespace strop {
namespace {

[[noreturn]] void fail_in_png(png_structp /*state*/, const char* message) {
  fail("the PNG cannot be decoded: {}", message);
}

/// libpng warns only of chunks that have no bearing on the pixels.
void ignore_png_warning(png_structp /*state*/, const char* /*message*/) {}

void take_png_bytes(png_structp state, png_bytep target, std::size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(state));
  require(count <= rest.size(), "the PNG cannot be decoded: it ends too soon");
  std::memcpy(target, rest.data(), count);
  rest.remove_prefix(count);
}

class PngDecoder {
 public:
  PngDecoder() = default;
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&state_, &info_, nullptr); }

  Picture decode(std::string_view file) {
    require(info_ != nullptr, "out of memory");
    rest_ = file;
    png_set_read_fn(state_, &rest_, take_png_bytes);
    png_read_info(state_, info_);
    png_set_expand(state_);
    png_set_strip_16(state_);
    png_set_strip_alpha(state_);
    const int passes = png_set_interlace_handling(state_);
    png_read_update_info(state_, info_);

    const Tensor pixels =
        allocate_pixels({png_get_image_height(state_, info_), png_get_image_width(state_, info_)},
                        png_get_channels(state_, info_));
    const std::span<std::uint8_t> bytes = pixels.values<std::uint8_t>();
    for (int pass = 0; pass < passes; ++pass) {
      for (std::size_t row = 0; row < bytes.size(); row += png_get_rowbytes(state_, info_)) {
        png_read_row(state_, &bytes[row], nullptr);
      }
    }
    png_read_end(state_, info_);
    return {pixels, orientation()};
  }

 private:
  Orientation orientation() const {
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(state_, info_, &size, &exif) == 0) {
      return {};
    }
    return exif_orientation(std::string(kExifMark).append(reinterpret_cast<const char*>(exif), size));
  }

  png_structp state_ =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail_in_png, ignore_png_warning);
  png_infop info_ = png_create_info_struct(state_);
  std::string_view rest_;
};

}  // namespace

Picture decode_png(std::string_view file) {
  return PngDecoder().decode(file);
}

}  // namespace strop
