#pragma once

#include <fmt/core.h>

#include <functional>
#include <string_view>
#include <utility>

namespace strop {

/// Where the story of a build goes, a line at a time. Silent unless it is given a sink.
class Log {
 public:
  using Sink = std::function<void(std::string_view line)>;

  Log() = default;
  explicit Log(Sink sink) : sink_(std::move(sink)) {}

  bool enabled() const { return static_cast<bool>(sink_); }

  template <class... Args>
  void operator()(fmt::format_string<Args...> format, Args&&... args) const {
    if (sink_) {
      sink_(fmt::format(format, std::forward<Args>(args)...));
    }
  }

 private:
  Sink sink_;
};

}  // namespace strop
