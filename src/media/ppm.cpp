#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "media/decoders.h"

namespace strop {
namespace {

/// Takes a decimal number from the front of the text, with the white space and comments before it.
int take_decimal(std::string_view& text) {
  while (!text.empty() &&
         (text.front() == '#' || std::isspace(static_cast<unsigned char>(text.front())) != 0)) {
    text.remove_prefix(text.front() == '#' ? std::min(text.find_first_of("\r\n"), text.size()) : 1);
  }
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(error == std::errc() && number >= 0, "the PPM lacks a number where one is due");
  text.remove_prefix(end - text.data());
  return number;
}

int take_big_endian(std::string_view& text, int bytes) {
  int number = 0;
  for (const char byte : text.substr(0, bytes)) {
    number = number * 256 + static_cast<unsigned char>(byte);
  }
  text.remove_prefix(bytes);
  return number;
}

}  // namespace

Picture decode_ppm(std::string_view file) {
  const bool is_text = file[1] == '2' || file[1] == '3';
  const int channels = file[1] == '2' || file[1] == '5' ? 1 : 3;
  file.remove_prefix(2);
  const int width = take_decimal(file);
  const int height = take_decimal(file);
  const int white = take_decimal(file);
  require(white > 0 && white <= 0xFFFF, "the PPM's greatest value is {}, not from 1 to 65535", white);

  const Tensor pixels = allocate_pixels({height, width}, channels);
  const int sample_bytes = !is_text && white > 0xFF ? 2 : 1;
  require(std::ssize(file) > pixels.size() * sample_bytes, "the PPM ends before its last pixel");
  file.remove_prefix(1);  // the white space that ends the header
  if (!is_text && white == 0xFF) {
    std::memcpy(pixels.data(), file.data(), pixels.byte_size());
    return {pixels};
  }
  for (std::uint8_t& level : pixels.values<std::uint8_t>()) {
    const double sample = std::min(is_text ? take_decimal(file) : take_big_endian(file, sample_bytes), white);
    level = static_cast<std::uint8_t>(std::lrint(sample / white * 0xFF));
  }
  return {pixels};
}

}  // namespace strop
