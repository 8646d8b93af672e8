#include "cli/flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

#include "cli/arguments.h"
#include "engine/precision_request.h"

namespace strop::cli {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  const auto differ = [](unsigned char a, unsigned char b) { return std::tolower(a) != std::tolower(b); };
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t substitution = diagonal + (differ(letter, to[at - 1]) ? 1 : 0);
      diagonal = std::exchange(row[at], std::min({substitution, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

Flags::Given recognize(const Dialect& dialect, const std::string& word) {
  if (!word.starts_with("--")) {
    throw UsageError(fmt::format("'{}' is not a flag; {} takes --name or --name=value", word, dialect.name));
  }
  const std::size_t equals = std::min(word.find('='), word.size());
  Flags::Given given = {.name = word.substr(2, equals - 2)};
  if (equals < word.size()) {
    given.value = word.substr(equals + 1);
  }

  std::vector<std::string_view> known;
  for (const Flag& flag : dialect.flags) {
    if (flag.name == given.name) {
      if (!flag.value.empty() && !given.value) {
        throw UsageError(fmt::format("--{0} needs a value, as in --{0}={1}", flag.name, flag.value));
      }
      return given;
    }
    known.push_back(flag.name);
  }
  for (const Excuse& excuse : dialect.excuses) {
    for (const std::string_view name : split(excuse.names, ' ')) {
      if (fits_pattern(name, given.name)) {
        given.excuse = excuse.reason;
        return given;
      }
      known.push_back(name);
    }
  }
  throw UsageError(
      fmt::format("there is no flag --{}; the nearest is --{}", given.name, nearest_name(given.name, known)));
}

template <class Number>
Number parse_within(std::string_view flag, std::string_view text, Number least, Number most,
                    std::string_view kind) {
  const std::optional<Number> number = number_in<Number>(text);
  if (!number || !(*number >= least && *number <= most)) {
    const std::string limit = most < std::numeric_limits<double>::max() ? fmt::format("to {}", most) : "up";
    throw UsageError(fmt::format("--{} takes {} from {} {}, not '{}'", flag, kind, least, limit, text));
  }
  return *number;
}

}  // namespace

std::string help_of(const Dialect& dialect) {
  std::string text = fmt::format("{}\nUsage: strop {} [--name=value]...\n\n", dialect.about, dialect.name);
  for (const Flag& flag : dialect.flags) {
    const std::string usage = fmt::format("--{}{}{}", flag.name, flag.value.empty() ? "" : "=", flag.value);
    text += fmt::format("  {:<44} {}\n", usage, flag.meaning);
  }
  return text + fmt::format(
                    "\nThe original's other flags are accepted, and each gets a line that says why it does "
                    "not apply.\n"
                    "\nExamples:\n{}\n",
                    dialect.examples);
}

bool asks_for_help(std::span<const std::string> words) {
  return std::ranges::any_of(words, [](const std::string& word) { return word == "-h" || word == "--help"; });
}

std::string_view nearest_name(std::string_view name, std::span<const std::string_view> candidates) {
  return std::ranges::min(candidates, {},
                          [&](std::string_view candidate) { return edit_distance(name, candidate); });
}

double parse_number(std::string_view flag, std::string_view text, double least, double most) {
  return parse_within(flag, text, least, most, "a number");
}

std::int64_t parse_integer(std::string_view flag, std::string_view text, std::int64_t least,
                           std::int64_t most) {
  return parse_within(flag, text, least, most, "a whole number");
}

Flags::Flags(const Dialect& dialect, std::span<const std::string> words) {
  for (const std::string& word : words) {
    given_.push_back(recognize(dialect, word));
  }
}

bool Flags::has(std::string_view name) const {
  return std::ranges::count(given_, name, &Given::name) > 0;
}

std::vector<std::string> Flags::all(std::string_view name) {
  std::vector<std::string> values;
  for (Given& given : given_) {
    if (given.name == name) {
      given.heeded = true;
      values.push_back(given.value.value_or("true"));
    }
  }
  return values;
}

std::vector<std::string> Flags::list(std::string_view name, char separator) {
  std::vector<std::string> parts;
  for (const std::string& value : all(name)) {
    for (const std::string_view part : split(value, separator)) {
      parts.emplace_back(part);
    }
  }
  std::erase(parts, "");
  return parts;
}

std::string Flags::text(std::string_view name, std::string_view fallback) {
  return has(name) ? all(name).back() : std::string(fallback);
}

bool Flags::enabled(std::string_view name, bool fallback) {
  const std::string value = text(name, fallback ? "true" : "false");
  if (value != "true" && value != "1" && value != "false" && value != "0") {
    throw UsageError(fmt::format("--{} takes true or false, not '{}'", name, value));
  }
  return value == "true" || value == "1";
}

double Flags::number(std::string_view name, double fallback, double least) {
  return has(name) ? parse_number(name, text(name), least) : fallback;
}

std::int64_t Flags::integer(std::string_view name, std::int64_t fallback, std::int64_t least) {
  return has(name) ? parse_integer(name, text(name), least) : fallback;
}

std::vector<std::string> Flags::unheeded(std::string_view reason) const {
  std::vector<std::string> sentences;
  for (const Given& given : given_) {
    if (!given.heeded) {
      sentences.push_back(
          fmt::format("--{} does not apply: {}.", given.name, given.excuse.empty() ? reason : given.excuse));
    }
  }
  return sentences;
}

}  // namespace strop::cli
