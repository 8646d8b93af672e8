#pragma once

#include <stdexcept>

#include "strop/export.h"

namespace strop {

/// Every failure that Strop reports. The message names the file, the source node, the cause and, where
/// there is one, the remedy.
class STROP_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace strop
