#include "cuda/station.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace strop::cuda {
namespace {

/// Long enough to hide the cost of starting a copy.
constexpr std::size_t kPieceBytes = 256 << 10;

template <class Visit>
void for_each_piece(std::span<const Transfer> transfers, const Visit& visit) {
  for (const Transfer& whole : transfers) {
    for (std::size_t done = 0; done < whole.bytes; done += kPieceBytes) {
      visit(Transfer{whole.host + done, whole.pinned + done, whole.device + done,
                     std::min(kPieceBytes, whole.bytes - done)});
    }
  }
}

}  // namespace

Station::Station(const Gpu& gpu)
    : gpu_(gpu),
      stream_(gpu.new_stream()),
      last_end_(gpu.new_event(CU_EVENT_DISABLE_TIMING)),
      last_stream_(stream()) {}

std::shared_ptr<std::byte> Station::device_memory(std::size_t bytes) {
  if (!device_.memory || device_.bytes < bytes) {
    device_ = {gpu_.allocate(bytes), bytes};
  }
  return device_.memory;
}

std::shared_ptr<std::byte> Station::pinned_memory(std::size_t bytes) {
  if (!pinned_.memory || pinned_.bytes < bytes) {
    pinned_ = {gpu_.allocate_pinned(bytes), bytes};
  }
  return pinned_.memory;
}

void Station::begin_on(Stream stream) const {
  // The per-thread stream is a different one in each thread.
  if (stream != last_stream_ || stream == CU_STREAM_PER_THREAD) {
    STROP_DRIVER(cuStreamWaitEvent, stream, last_end_.get(), CU_EVENT_WAIT_DEFAULT);
  }
}

void Station::end_on(Stream stream) {
  STROP_DRIVER(cuEventRecord, last_end_.get(), stream);
  last_stream_ = stream;
}

void Station::drain() const noexcept {
  STROP_IMPORT(driver(), cuEventSynchronize)(last_end_.get());
}

void Station::upload(std::span<const Transfer> transfers) const {
  for_each_piece(transfers, [&](const Transfer& piece) {
    std::memcpy(piece.pinned, piece.host, piece.bytes);
    STROP_DRIVER(cuMemcpyHtoDAsync, device_pointer(piece.device), piece.pinned, piece.bytes, stream());
  });
}

void Station::download(std::span<const Transfer> transfers) const {
  // Small tensors are not worth a wait each, so they are delivered together at the end.
  const auto is_small = [](const Transfer& piece) { return piece.bytes < kPieceBytes; };
  Transfer arriving;
  const auto deliver = [](const Transfer& piece) { std::copy_n(piece.pinned, piece.bytes, piece.host); };
  for_each_piece(transfers, [&](const Transfer& piece) {
    const bool takes_over = !is_small(piece);
    if (takes_over && arriving.bytes > 0) {
      STROP_DRIVER(cuStreamSynchronize, stream());
    }
    STROP_DRIVER(cuMemcpyDtoHAsync, piece.pinned, device_pointer(piece.device), piece.bytes, stream());
    if (takes_over) {
      deliver(std::exchange(arriving, piece));
    }
  });
  STROP_DRIVER(cuStreamSynchronize, stream());
  deliver(arriving);
  for_each_piece(transfers, [&](const Transfer& piece) { deliver(is_small(piece) ? piece : Transfer()); });
}

std::shared_ptr<Station> Stations::of(const Workspace& workspace, const Gpu& gpu) {
  const std::lock_guard lock(mutex_);
  std::erase_if(stations_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Station> station = stations_[&workspace].lock();
  if (!station) {
    station = std::make_shared<Station>(gpu);
    stations_[&workspace] = station;
  }
  return station;
}

}  // namespace strop::cuda
