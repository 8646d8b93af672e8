#include "cli/destinations.h"

#include <sys/xattr.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"

namespace strop::cli {
namespace {

/// Bare elements look like any weights, so a dump is marked: this extended attribute holds its fingerprint.
constexpr const char* kDumpMark = "user.strop.dump";

Paths files_read(const Arguments& arguments, Paths others) {
  const Options& options = arguments.options;
  others.insert(others.end(), {arguments.model, arguments.baseline, arguments.labels, options.timing_cache,
                               options.calibration, options.sample_path});
  others.insert(others.end(), options.plugins.begin(), options.plugins.end());
  for (const std::vector<std::string>* named : {&arguments.inputs, &arguments.against}) {
    for (const std::string& text : *named) {
      others.emplace_back(parse_input(text).path);
    }
  }
  return others;
}

void check_destination(const std::filesystem::path& path, const Paths& read) {
  std::error_code ignored;
  const auto is_same = [&](const auto& input) { return std::filesystem::equivalent(input, path, ignored); };
  require(std::ranges::none_of(read, is_same), "{} is an input of this command; write somewhere else",
          path.string());
  require(!std::filesystem::is_directory(path, ignored), "{} is a folder; name a file in it", path.string());
  require(!path.has_parent_path() || std::filesystem::is_directory(path.parent_path(), ignored),
          "cannot write {}: there is no folder {}", path.string(), path.parent_path().string());
}

/// Whether the start of a file has control characters, as models, their weights and engines do.
bool is_binary_file(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    return false;
  }
  std::string start(std::size_t{1} << 16, ' ');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return std::ranges::any_of(start, [](unsigned char byte) { return byte < '\t'; });
}

/// A file system may keep no marks, but a dump can always be repeated.
bool is_replaceable_by_dump(const std::filesystem::path& path, const std::string& new_fingerprint) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) {
    return true;
  }
  const Bytes content = map_file(path);
  const std::string found = fingerprint(content.text());
  std::string mark(found.size(), ' ');
  getxattr(path.c_str(), kDumpMark, mark.data(), mark.size());
  return content.span.empty() || found == mark || found == new_fingerprint;
}

}  // namespace

void check_destinations(const Arguments& arguments, Paths destinations, Paths also_read) {
  std::erase_if(destinations, [](const auto& path) { return path.empty() || path == kStandardOutput; });
  const Paths read = files_read(arguments, std::move(also_read));
  const auto place_of = [](const auto& path) {
    std::error_code ignored;
    return std::filesystem::absolute(path, ignored).lexically_normal();
  };
  std::set<std::filesystem::path> places = {place_of(arguments.options.save_calibration)};
  for (const std::filesystem::path& path : destinations) {
    check_destination(path, read);
    std::error_code ignored;
    require(places.insert(place_of(path)).second || std::filesystem::is_other(path, ignored),
            "{} would be written twice; give each result a file of its own", path.string());
  }
}

void write_text(const std::filesystem::path& path, std::string_view text) {
  require(!is_binary_file(path),
          "{} exists and is not text, so it is left alone; remove it or choose another name", path.string());
  std::fflush(stdout);  // which the path may lead to
  write_file(path, [&](std::ostream& out) { out << text; });
}

void deliver_report(std::string_view text, std::string_view json, const std::string& json_destination) {
  const bool prints_json = json_destination == kStandardOutput;
  fmt::print("{}", prints_json ? json : text);
  if (!prints_json && !json_destination.empty()) {
    write_text(json_destination, json);
  }
}

void write_raw(const std::filesystem::path& path, std::span<const Tensor> tensors) {
  std::string content;
  for (const Tensor& tensor : tensors) {
    content.append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
  }
  const std::string mark = fingerprint(content);
  require(
      is_replaceable_by_dump(path, mark),
      "{} exists and is not marked as a dump of Strop's, so it is left alone; remove it or choose another "
      "name",
      path.string());
  write_file(path, [&](std::ostream& out) { out << content; });
  lsetxattr(path.c_str(), kDumpMark, mark.data(), mark.size(), 0);
}

}  // namespace strop::cli
