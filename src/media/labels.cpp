#include "media/labels.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace strop {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr const char* kLabelsEntry = "labels";

using Lines = std::vector<std::string_view>;

bool is_utf8_text(std::string text) {
  std::string copy(text.size(), '\0');
  char* from = text.data();
  char* to = copy.data();
  std::size_t unread = text.size();
  std::size_t room = copy.size();
  iconv_t checker = iconv_open("UTF-8", "UTF-8");
  iconv(checker, &from, &unread, &to, &room);
  iconv_close(checker);
  return unread == 0 && text.find('\0') == std::string::npos;
}

/// The items of a list or a dictionary that a program printed, or else the whole text.
std::string_view without_brackets(std::string_view text) {
  const bool enclosed =
      (text.starts_with('[') && text.ends_with(']')) || (text.starts_with('{') && text.ends_with('}'));
  const std::string_view inside = enclosed ? trim(text.substr(1, text.size() - 2)) : "";
  return inside.ends_with('"') || inside.ends_with('\'') || inside.ends_with(',') ? inside : text;
}

/// Spreadsheets quote a label that has a comma in it, and programs put a comma after the quotes.
std::string_view without_quotes(std::string_view label) {
  const std::string_view item = label.substr(0, label.size() - (label.ends_with(',') ? 1 : 0));
  const bool quoted =
      item.size() > 2 && item.find_first_of("\"'") == 0 && item.find(item.front(), 1) == item.size() - 1;
  return quoted ? item.substr(1, item.size() - 2) : label;
}

/// The label after a prefix of this length. Empty unless a separator comes between them.
std::string_view after_prefix(std::string_view line, std::size_t length) {
  const std::string_view rest = line.substr(std::min(length, line.size()));
  if (rest.starts_with(". ") || rest.find_first_of(":,;") == 0) {
    return trim(rest.substr(1));
  }
  return rest.find_first_of(" \t") == 0 ? trim(rest) : "";
}

Lines without_indices(const Lines& lines) {
  // Counting from 0 leaves the last place empty, and counting from 1 the first.
  Lines placed(lines.size() + 1);
  for (const std::string_view line : lines) {
    // JSON puts an object's keys in quotes.
    const std::size_t length = line.find_first_not_of("0123456789\"'");
    const std::optional<std::size_t> index = number_in<std::size_t>(without_quotes(line.substr(0, length)));
    if (!index || *index >= placed.size()) {
      return lines;
    }
    placed[*index] = after_prefix(line, length);
  }
  placed.erase(placed.front().empty() ? placed.begin() : placed.end() - 1);
  return std::ranges::count(placed, "") == 0 ? placed : lines;
}

std::string_view without_synset(std::string_view line) {
  constexpr std::size_t kLength = 9;  // as in n01440764
  const bool has_synset = line.starts_with('n') && line.find_first_not_of(kDigits, 1) == kLength;
  const std::string_view label = has_synset ? after_prefix(line, kLength) : "";
  return label.empty() ? line : without_quotes(label);
}

}  // namespace

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const Bytes file = read_file(path);
  std::string text(file.text().substr(file.text().starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  require(is_utf8_text(text), "{}: it is not UTF-8 text; save the labels in that encoding", path.string());
  std::ranges::replace(text, '\r', '\n');

  Lines lines = split(without_brackets(trim(text)), '\n');
  std::ranges::transform(lines, lines.begin(), trim);
  std::erase(lines, "");
  require(!lines.empty(), "{}: it has no labels", path.string());
  lines = without_indices(lines);
  std::ranges::transform(lines, lines.begin(), without_quotes);
  std::ranges::transform(lines, lines.begin(), without_synset);
  return {lines.begin(), lines.end()};
}

void store_labels(std::span<const std::string> labels, Metadata& metadata) {
  std::string text;
  for (const std::string& label : labels) {
    require(label.find('\n') == std::string::npos, "the label '{}' has more than one line", label);
    text += label + '\n';
  }
  metadata[kLabelsEntry] = text;
}

std::vector<std::string> stored_labels(const Metadata& metadata) {
  const auto entry = metadata.find(kLabelsEntry);
  if (entry == metadata.end()) {
    return {};
  }
  const Lines lines = split(entry->second, '\n');
  return {lines.begin(), lines.end() - (lines.back().empty() ? 1 : 0)};
}

}  // namespace strop
