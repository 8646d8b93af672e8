#include "engine/devices.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "base/error.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "cpu/backend.h"
#include "cuda/module/module.h"
#include "engine/version.h"

namespace strop {
namespace {

/// The program, library or Python extension that this code is part of.
std::filesystem::path own_file() {
  Dl_info info = {};
  link_map* map = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_file), &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  const bool is_program = map == nullptr || map->l_name[0] == '\0';
  return std::filesystem::canonical(is_program ? "/proc/self/exe" : map->l_name);
}

/// Only Strop's own folders are searched, since another build's module would not do.
SharedLibrary open_cuda_module() {
  const std::filesystem::path folder = own_file().parent_path();
  for (const std::filesystem::path& place : {folder, folder / STROP_PROGRAM_TO_LIBRARIES}) {
    if (const std::filesystem::path file = place / "libstrop_cuda.so"; std::filesystem::exists(file)) {
      const SharedLibrary module(file);
      require(module.find<decltype(strop_cuda_build)>("strop_cuda_build")() == build_id(),
              "{} is from another build of Strop; install both together", file.string());
      return module;
    }
  }
  fail(
      "this build of Strop has no CUDA module; build it again where the CUDA toolkit, 13 or later, is "
      "installed");
}

/// N of "cuda:N", or 0 for "cuda".
std::optional<int> gpu_number(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:";
  if (name == "cuda") {
    return 0;
  }
  const std::optional<int> number =
      name.starts_with(kPrefix) ? number_in<int>(name.substr(kPrefix.size())) : std::nullopt;
  return number >= 0 ? number : std::nullopt;
}

}  // namespace

const Device& find_device(std::string_view name) {
  if (name == "cpu") {
    return cpu::device();
  }
  const std::optional<int> number = gpu_number(name);
  if (!number) {
    fail("the device '{}' is not one of cpu, cuda and cuda:N", name);
  }
  return with_context(fmt::format("the device {} cannot be used", name), [&]() -> const Device& {
    static const SharedLibrary module = open_cuda_module();
    return *module.find<decltype(strop_cuda_device)>("strop_cuda_device")(*number, &cpu::device());
  });
}

}  // namespace strop
