#pragma once

// NumPy's .npz files: zip archives of .npy files, compressed or not.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "strop/tensor.h"

namespace strop {

/// Whether a file starts as a .npz file does.
bool is_npz(std::string_view content);

/// Unpacks an array only when asked, so that the others may be of any kind.
class Npz {
 public:
  explicit Npz(Bytes file);

  std::vector<std::string> names() const;

  /// `name` is one of `names`.
  Tensor array(const std::string& name) const;

 private:
  struct Member {
    std::string_view packed;
    std::uint64_t size = 0;
    std::uint32_t crc = 0;
    std::uint16_t method = 0;
  };

  /// Reads the member with which `rest` starts, and moves past it.
  void take_member(std::string_view& rest);

  Bytes file_;
  std::map<std::string, Member> members_;
};

}  // namespace strop
