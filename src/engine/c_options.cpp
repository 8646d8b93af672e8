// The options of the C interface.

#include <string>
#include <utility>

#include "engine/c_interface.h"

namespace strop::c {
namespace {

template <class Field>
using NamedField = std::pair<std::string_view, Field Options::*>;

constexpr NamedField<bool> kFlags[] = {{"tune", &Options::tune},
                                       {"cache", &Options::cache},
                                       {"guard", &Options::guard},
                                       {"strict_precision", &Options::strict_precision},
                                       {"timing_only", &Options::timing_only}};

constexpr NamedField<std::string> kTexts[] = {{"device", &Options::device},
                                              {"precision", &Options::precision},
                                              {"signature", &Options::signature},
                                              {"calibration_method", &Options::calibration_method}};

constexpr NamedField<std::filesystem::path> kPaths[] = {{"sample_path", &Options::sample_path},
                                                        {"calibration", &Options::calibration},
                                                        {"save_calibration", &Options::save_calibration},
                                                        {"timing_cache", &Options::timing_cache}};

/// Whether one of the fields has the name.
template <class Fields, class Setting>
bool set_among(const Fields& fields, Options& options, std::string_view name, const Setting& value) {
  for (const auto& [known, field] : fields) {
    if (known == name) {
      options.*field = value;
      return true;
    }
  }
  return false;
}

void set_integer(Options& options, std::string_view name, std::int64_t value) {
  if (name == "seed") {
    options.seed = static_cast<std::uint64_t>(value);
  } else if (name == "threads") {
    require(std::in_range<int>(value), "threads cannot be {}", value);
    options.threads = static_cast<int>(value);
  } else if (name == "workspace_limit") {
    require(value >= 0, "workspace_limit cannot be {}", value);
    options.workspace_limit = static_cast<std::size_t>(value);
  } else {
    require(set_among(kFlags, options, name, value != 0), "there is no integer option '{}'", name);
  }
}

void set_real(Options& options, std::string_view name, double value) {
  if (name == "tolerance") {
    options.tolerance = value;
  } else {
    require(name == "tune_budget", "there is no real option '{}'", name);
    options.tune_budget = value;
  }
}

void set_text(Options& options, std::string_view name, std::string_view value) {
  require(set_among(kTexts, options, name, value) || set_among(kPaths, options, name, value),
          "there is no text option '{}'", name);
}

Shape shape_at(const std::int64_t* sizes, std::size_t rank) {
  const std::span<const std::int64_t> all = array_of(sizes, rank);
  return {all.begin(), all.end()};
}

std::function<void(std::string_view)> text_function(strop_text_callback callback, void* user) {
  if (callback == nullptr) {
    return nullptr;
  }
  return [callback, user](std::string_view text) { callback(user, std::string(text).c_str()); };
}

Options& options_in(strop_options* handle) {
  return not_null(handle)->options;
}

}  // namespace

std::function<bool()> cancel_function(strop_cancel_callback is_cancelled, void* user) {
  if (is_cancelled == nullptr) {
    return nullptr;
  }
  return [is_cancelled, user] { return is_cancelled(user) != 0; };
}

// A function with C's linkage is the same function in any namespace, but does not inherit its visibility.
extern "C" {

STROP_API strop_status strop_options_new(strop_options** options) {
  return attempt([&] {
    *not_null(options) = nullptr;
    *options = new strop_options;
  });
}

STROP_API void strop_options_free(strop_options* options) {
  delete options;
}

STROP_API strop_status strop_options_set_integer(strop_options* options, const char* name, int64_t value) {
  return attempt([&] { set_integer(options_in(options), not_null(name), value); });
}

STROP_API strop_status strop_options_set_real(strop_options* options, const char* name, double value) {
  return attempt([&] { set_real(options_in(options), not_null(name), value); });
}

STROP_API strop_status strop_options_set_text(strop_options* options, const char* name, const char* value) {
  return attempt([&] { set_text(options_in(options), not_null(name), not_null(value)); });
}

STROP_API strop_status strop_options_set_shape(strop_options* options, const char* input, size_t rank,
                                               const int64_t* shape) {
  return attempt([&] { options_in(options).shapes[not_null(input)] = shape_at(shape, rank); });
}

STROP_API strop_status strop_options_set_range(strop_options* options, const char* input, size_t rank,
                                               const int64_t* min, const int64_t* opt, const int64_t* max) {
  return attempt([&] {
    options_in(options).ranges[not_null(input)] = {shape_at(min, rank), shape_at(opt, rank),
                                                   shape_at(max, rank)};
  });
}

STROP_API strop_status strop_options_set_metadata(strop_options* options, const char* name,
                                                  const char* text) {
  return attempt([&] { options_in(options).metadata[not_null(name)] = not_null(text); });
}

STROP_API strop_status strop_options_add_output(strop_options* options, const char* tensor) {
  return attempt([&] { options_in(options).outputs.emplace_back(not_null(tensor)); });
}

STROP_API strop_status strop_options_add_layer_precision(strop_options* options, const char* node,
                                                         const char* precision) {
  return attempt([&] {
    options_in(options).layer_precisions.push_back({not_null(node), not_null(precision)});
  });
}

STROP_API strop_status strop_options_add_plugin(strop_options* options, const char* path) {
  return attempt([&] { options_in(options).plugins.emplace_back(not_null(path)); });
}

STROP_API strop_status strop_options_add_linked_plugin(strop_options* options, const strop_plugin* plugin) {
  return attempt([&] { options_in(options).linked_plugins.push_back(not_null(plugin)); });
}

STROP_API strop_status strop_options_on_log(strop_options* options, strop_text_callback log, void* user) {
  return attempt([&] { options_in(options).log = text_function(log, user); });
}

STROP_API strop_status strop_options_on_warning(strop_options* options, strop_text_callback warn,
                                                void* user) {
  return attempt([&] { options_in(options).warn = text_function(warn, user); });
}

STROP_API strop_status strop_options_on_progress(strop_options* options, strop_progress_callback progress,
                                                 void* user) {
  return attempt([&] {
    options_in(options).progress = nullptr;
    if (progress != nullptr) {
      options_in(options).progress = [progress, user](double share) { progress(user, share); };
    }
  });
}

STROP_API strop_status strop_options_cancel_if(strop_options* options, strop_cancel_callback is_cancelled,
                                               void* user) {
  return attempt([&] { not_null(options)->is_cancelled = cancel_function(is_cancelled, user); });
}

}  // extern "C"

}  // namespace strop::c
