#pragma once

// The tools that Strop stands in for. Each takes the words after its name, and returns the exit status.

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "strop/engine.h"

namespace strop::cli {

int trtexec_main(std::span<const std::string> words);
int benchmark_model_main(std::span<const std::string> words);
int imagenet_main(std::span<const std::string> words);

/// Another tool's command line, which has a parser of its own.
struct StandIn {
  const char* name;
  const char* description;
  int (*main)(std::span<const std::string> words);
};

inline constexpr StandIn kStandIns[] = {
    {"trtexec", "Stand in for TensorRT's trtexec", trtexec_main},
    {"benchmark_model", "Stand in for TFLite's or TensorFlow's benchmark_model", benchmark_model_main},
    {"imagenet", "Stand in for jetson-inference's imagenet", imagenet_main},
};

/// The device that a flag of the original asks for. That asked for a GPU where Strop may have none, so in
/// that case this warns, and gives the CPU.
std::string gpu_if_usable(const std::string& device, std::string_view flag,
                          std::vector<std::string>& warnings);

/// Such as "the CPU, AMD EPYC (avx512), with 2 threads".
std::string describe_device(const Engine& engine);

/// The names of a model's or an engine's inputs, in order, for flags that must be matched before the build.
std::vector<std::string> input_names_of(const std::filesystem::path& model,
                                        const std::string& signature = "");

/// A file of bare elements, which must fill a tensor like `like`.
Tensor read_raw(const std::filesystem::path& path, const std::string& name, const Tensor& like);

}  // namespace strop::cli
