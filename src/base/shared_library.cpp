#include "base/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace strop {

SharedLibrary::SharedLibrary(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) {
    fail("{}", dlerror());
  }
}

std::optional<SharedLibrary> SharedLibrary::open_if_present(const std::string& name) {
  try {
    return SharedLibrary(name);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void* SharedLibrary::address_of(const char* symbol) const {
  void* const address = dlsym(handle_, symbol);
  if (address == nullptr) {
    fail("{}", dlerror());
  }
  return address;
}

}  // namespace strop
