#include "cpu/tactics/copy.h"

#include "base/convert.h"

namespace strop::cpu {

Step copy_step(const std::vector<Copy>& copies, const Machine& /*machine*/) {
  return {.run = [copies](std::int64_t /*task*/, const Frame& frame) {
    for (const Copy& copy : copies) {
      const auto size = static_cast<std::int64_t>(size_of(copy.dtype));
      copy_strided(copy.from.shape, size, frame.at<std::byte>(copy.from.buffer, copy.from.offset * size),
                   copy.from.strides, frame.at<std::byte>(copy.to.buffer, copy.to.offset * size),
                   copy.to.strides);
    }
  }};
}

}  // namespace strop::cpu
