#pragma once

// The command lines of the tools that Strop stands in for, whose words are all "--name" or "--name=value".

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace strop::cli {

/// A flag that Strop honours.
struct Flag {
  std::string_view name;
  std::string_view value;  ///< for the help; empty for a switch
  std::string_view meaning;
};

/// Flags of the original that cannot apply, and why.
struct Excuse {
  std::string_view names;  ///< with spaces between; a '*' stands for any text
  std::string_view reason;
};

struct Dialect {
  std::string_view name;
  std::string_view about;
  std::string_view examples;
  std::span<const Flag> flags;
  std::span<const Excuse> excuses;
};

std::string help_of(const Dialect& dialect);
bool asks_for_help(std::span<const std::string> words);

/// The candidate that is the fewest edits away, whatever the case. There is at least one.
std::string_view nearest_name(std::string_view name, std::span<const std::string_view> candidates);

/// Fails with a UsageError that names the flag, unless the text is a number within the bounds.
double parse_number(std::string_view flag, std::string_view text, double least = 0,
                    double most = std::numeric_limits<double>::max());
std::int64_t parse_integer(std::string_view flag, std::string_view text, std::int64_t least = 0,
                           std::int64_t most = std::numeric_limits<int>::max());

/// The flags that were given. It remembers which have been asked for, so that none is ignored in silence.
/// Where one value is wanted, the last counts.
class Flags {
 public:
  /// Fails with a UsageError on a flag that the dialect does not know, or that lacks its value.
  Flags(const Dialect& dialect, std::span<const std::string> words);

  /// Does not count as asking for it.
  bool has(std::string_view name) const;

  std::vector<std::string> all(std::string_view name);
  /// The non-empty parts of all the flag's values.
  std::vector<std::string> list(std::string_view name, char separator = ',');
  std::string text(std::string_view name, std::string_view fallback = "");
  bool enabled(std::string_view name, bool fallback = false);
  double number(std::string_view name, double fallback, double least = 0);
  std::int64_t integer(std::string_view name, std::int64_t fallback, std::int64_t least = 0);

  /// A sentence for each flag that has not been asked for, with its excuse or else `reason`.
  std::vector<std::string> unheeded(std::string_view reason) const;

  struct Given {
    std::string name;
    std::optional<std::string> value;
    std::string_view excuse;
    bool heeded = false;
  };

  const std::vector<Given>& given() const { return given_; }

 private:
  std::vector<Given> given_;
};

}  // namespace strop::cli
