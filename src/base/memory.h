#pragma once

#include <cstddef>
#include <memory>
#include <utility>

namespace strop {

constexpr std::size_t kCacheLine = 64;

/// Unset memory aligned to a cache line; large blocks ask for huge pages. Fails with an Error that gives
/// the size where it cannot be had, or would pass the memory limit.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

/// A share of the memory limit, held until this is destroyed.
class Reservation {
 public:
  Reservation() = default;
  explicit Reservation(std::size_t bytes) { grow(bytes); }
  Reservation(Reservation&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  Reservation& operator=(Reservation&&) = delete;
  ~Reservation();

  /// Fails, and stays as it was, where that would pass the limit.
  void grow(std::size_t bytes);

 private:
  std::size_t bytes_ = 0;
};

}  // namespace strop
