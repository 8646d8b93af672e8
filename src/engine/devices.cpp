#include "engine/devices.h"

#include "base/error.h"
#include "cpu/backend.h"

namespace strop {

const Device& find_device(std::string_view name) {
  require(name == "cpu", "the device '{}' is not supported; the only one is cpu", name);
  return cpu::device();
}

}  // namespace strop
