#include "cli/dialects.h"

#include "base/error.h"
#include "base/file.h"
#include "engine/container.h"
#include "engine/devices.h"
#include "engine/network.h"
#include "import/model.h"
#include "media/values.h"
#include "report/table.h"

namespace strop::cli {

std::string gpu_if_usable(const std::string& device, std::string_view flag,
                          std::vector<std::string>& warnings) {
  try {
    find_device(device);
    return device;
  } catch (const Error& error) {
    warnings.push_back(
        fmt::format("--{} does not apply: Strop runs on the CPU, since {}", flag, error.what()));
    return "cpu";
  }
}

std::string describe_device(const Engine& engine) {
  const Target& target = engine.network().target();
  if (engine.network().device().accelerator() != nullptr) {
    return "the GPU, " + target.device;
  }
  return fmt::format("the CPU, {}, with {}", target.device, counted(target.threads, "thread"));
}

std::vector<std::string> input_names_of(const std::filesystem::path& model, const std::string& signature) {
  const auto names_of = [](const auto& inputs) {
    std::vector<std::string> names;
    names.reserve(inputs.size());
    for (const auto& input : inputs) {
      names.push_back(input.name);
    }
    return names;
  };
  if (is_engine_file(model)) {
    return names_of(Engine::load(model, {.tune = false}).inputs());
  }
  return names_of(open_model(model)->interface({.signature = signature}).inputs);
}

Tensor read_raw(const std::filesystem::path& path, const std::string& name, const Tensor& like) {
  const Bytes bytes = read_file(path);
  return with_context(path.string(), [&] {
    return from_raw_bytes(bytes, {name, like.dtype(), like.shape()});
  });
}

}  // namespace strop::cli
