// libjpeg's error handler must not return. It is designed to be left by longjmp, so an exception is as safe.

#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>
// This needs FILE.
#include <jpeglib.h>
// And this needs the version that jpeglib.h defines.
#include <jerror.h>

#include "base/error.h"
#include "media/decoders.h"

namespace strop {
namespace {

[[noreturn]] void fail_in_jpeg(j_common_ptr state) {
  std::array<char, JMSG_LENGTH_MAX> message = {};
  state->err->format_message(state, message.data());
  fail("the JPEG cannot be decoded: {}", message.data());
}

/// After these warnings libjpeg goes on with pixels that it makes up.
void fail_on_lost_data(j_common_ptr state, int /*level*/) {
  const int code = state->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
      code == JWRN_MUST_RESYNC) {
    fail_in_jpeg(state);
  }
}

/// A few bytes can ask for another pass over the whole picture, so a small file could take hours.
void limit_scans(j_common_ptr state) {
  constexpr int kMostScans = 500;
  require(reinterpret_cast<j_decompress_ptr>(state)->input_scan_number <= kMostScans,
          "the JPEG has more than {} scans", kMostScans);
}

/// Adobe stores each ink inverted, as the share of the light that it lets through.
void inks_to_rgb(std::span<const std::uint8_t> inks, std::uint8_t* rgb) {
  for (std::size_t at = 0; at < inks.size(); at += 4) {
    for (std::size_t colour = 0; colour < 3; ++colour) {
      *rgb++ = (inks[at + colour] * inks[at + 3] + 127) / 255;
    }
  }
}

class JpegDecoder {
 public:
  JpegDecoder() {
    state_.err = jpeg_std_error(&errors_);
    errors_.error_exit = fail_in_jpeg;
    errors_.emit_message = fail_on_lost_data;
    jpeg_create_decompress(&state_);
    state_.progress = &progress_;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&state_); }

  Picture decode(std::string_view file, const Focus& focus) {
    jpeg_mem_src(&state_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_save_markers(&state_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&state_, TRUE);
    require(state_.out_color_space != JCS_UNKNOWN, "the JPEG has {} channels", state_.num_components);
    const std::int64_t channels = state_.out_color_space == JCS_GRAYSCALE ? 1 : 3;
    Picture picture = {allocate_pixels({state_.image_height, state_.image_width}, channels), orientation()};
    jpeg_start_decompress(&state_);
    const Extent part = focus(picture.extent());
    read_middle(picture.pixels, picture.orientation.transposed ? Extent{part.width, part.height} : part);
    return picture;
  }

 private:
  Orientation orientation() const {
    for (jpeg_saved_marker_ptr marker = state_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view segment(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (segment.starts_with(kExifMark)) {
        return exif_orientation(segment);
      }
    }
    return {};
  }

  /// What lies above and beside the part still has to be parsed, but is spared the transform and the
  /// colouring.
  void read_middle(const Tensor& pixels, Extent part) {
    // Colour is interpolated between blocks, so the edge of what is decoded is not exact.
    constexpr std::int64_t kSpare = 32;
    const auto margin = [](std::int64_t whole, std::int64_t middle) {
      return static_cast<JDIMENSION>(std::max<std::int64_t>((whole - middle) / 2 - kSpare, 0));
    };
    const JDIMENSION top = margin(state_.output_height, part.height);
    JDIMENSION left = margin(state_.output_width, part.width);
    JDIMENSION width = state_.output_width - 2 * left;
    jpeg_crop_scanline(&state_, &left, &width);
    jpeg_skip_scanlines(&state_, top);

    const Shape& shape = pixels.shape();
    std::vector<std::uint8_t> inks(state_.out_color_space == JCS_CMYK ? width * 4 : 0);
    for (std::int64_t row = top; row < shape[0] - top; ++row) {
      std::uint8_t* const first = &pixels.values<std::uint8_t>()[(row * shape[1] + left) * shape[2]];
      JSAMPROW target = inks.empty() ? first : inks.data();
      jpeg_read_scanlines(&state_, &target, 1);
      inks_to_rgb(inks, first);
    }
  }

  jpeg_decompress_struct state_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {.progress_monitor = limit_scans};
};

}  // namespace

Picture decode_jpeg(std::string_view file, const Focus& focus) {
  return JpegDecoder().decode(file, focus);
}

}  // namespace strop
