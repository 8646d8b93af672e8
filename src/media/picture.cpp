#include "media/picture.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "base/shape.h"
#include "base/text.h"
#include "media/decoders.h"
#include "media/folder.h"

namespace strop {
namespace {

bool is_jpeg(std::string_view content) {
  return content.starts_with("\xFF\xD8\xFF");
}

bool is_png(std::string_view content) {
  return content.starts_with("\x89PNG");
}

bool is_ppm(std::string_view content) {
  return content.starts_with('P') && content.find_first_of("2356") == 1 &&
         content.find_first_of(" \t\r\n#") == 2;
}

std::vector<std::filesystem::path> pictures_below(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> found = files_below(folder, is_named_as_picture);
  require(!found.empty(), "there are no JPEG, PNG or PPM files in {}", folder.string());
  return found;
}

}  // namespace

Extent Picture::extent() const {
  const Shape& shape = pixels.shape();
  return orientation.transposed ? Extent{shape[1], shape[0]} : Extent{shape[0], shape[1]};
}

Tensor allocate_pixels(Extent stored, std::int64_t channels) {
  constexpr std::int64_t kMostPixels = 1 << 28;
  require(stored.height > 0 && stored.width > 0, "it has no pixels");
  require(stored.height <= kMostPixels / stored.width, "it has {}x{} pixels, and the most is {}",
          stored.height, stored.width, kMostPixels);
  return {DType::u8, {stored.height, stored.width, channels}};
}

Orientation exif_orientation(std::string_view segment) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(segment.data()), segment.size()),
      exif_data_unref);
  const ExifEntry* const entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort)) {
    return {};
  }
  const int code = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return {.transposed = code >= 5 && code <= 8,
          .right_to_left = code == 2 || code == 3 || code == 6 || code == 7,
          .bottom_to_top = code == 3 || code == 4 || code == 7 || code == 8};
}

bool is_picture(std::string_view content) {
  return is_jpeg(content) || is_png(content) || is_ppm(content);
}

bool is_named_as_picture(const std::filesystem::path& path) {
  constexpr std::array<std::string_view, 7> kExtensions = {".jpg", ".jpeg", ".jfif", ".png",
                                                           ".ppm", ".pgm",  ".pnm"};
  return std::ranges::count(kExtensions, to_lower(path.extension())) > 0;
}

Picture read_picture(const std::filesystem::path& path, const Focus& focus) {
  const Bytes file = read_file(path);
  return with_context(path.string(), [&] {
    const std::string_view content = file.text();
    require(is_picture(content), "it is not a JPEG, PNG or PPM file; convert it to one of those");
    if (is_jpeg(content)) {
      return decode_jpeg(content, focus);
    }
    return is_png(content) ? decode_png(content) : decode_ppm(content);
  });
}

Picture picture_of(const Tensor& pixels) {
  Shape shape = pixels.shape();
  if (shape.size() == 2) {
    shape.push_back(1);
  }
  require(pixels.dtype() == DType::u8 && pixels.size() > 0 && shape.size() == 3 &&
              (shape[2] == 1 || shape[2] == 3),
          "a picture is uint8, rows x columns x 3 for RGB or rows x columns for grey, not {} {}",
          name_of(pixels.dtype()), to_string(pixels.shape()));
  return {pixels.reshaped(shape)};
}

Picture to_grey(const Picture& picture) {
  if (picture.channels() == 1) {
    return picture;
  }
  const Shape& shape = picture.pixels.shape();
  const Tensor grey(DType::u8, {shape[0], shape[1], 1});
  const std::uint8_t* rgb = picture.pixels.values<const std::uint8_t>().data();
  for (std::uint8_t& level : grey.values<std::uint8_t>()) {
    level = (rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16;
    rgb += 3;
  }
  return {grey, picture.orientation};
}

std::vector<std::filesystem::path> find_pictures(std::span<const std::filesystem::path> paths) {
  std::vector<std::filesystem::path> pictures;
  for (const std::filesystem::path& path : paths) {
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
      const std::vector<std::filesystem::path> below = pictures_below(path);
      pictures.insert(pictures.end(), below.begin(), below.end());
    } else {
      pictures.push_back(path);
    }
  }
  return pictures;
}

}  // namespace strop
