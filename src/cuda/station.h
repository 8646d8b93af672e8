#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "cuda/gpu.h"

namespace strop::cuda {

/// A tensor's way between the caller's memory and the GPU's, through pinned memory.
struct Transfer {
  std::byte* host = nullptr;
  std::byte* pinned = nullptr;
  std::byte* device = nullptr;
  std::size_t bytes = 0;
};

/// What the executions of one caller share, since they never run at once: a stream, and memory. All calls
/// need a Scope.
class Station {
 public:
  explicit Station(const Gpu& gpu);

  /// Each gives the last block that it gave, if that is large enough.
  std::shared_ptr<std::byte> device_memory(std::size_t bytes);
  std::shared_ptr<std::byte> pinned_memory(std::size_t bytes);

  Stream stream() const { return stream_.get(); }

  /// These go around all work, so that each run follows the last whatever streams they are on.
  void begin_on(Stream stream) const;
  void end_on(Stream stream);

  /// Waits for all work, whatever has become of it.
  void drain() const noexcept;

  /// Starts the copies on the station's stream. The GPU takes one piece while the host stages the next.
  void upload(std::span<const Transfer> transfers) const;

  /// Copies after the stream's work, a piece ahead of the host, and waits for the end.
  void download(std::span<const Transfer> transfers) const;

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    std::size_t bytes = 0;
  };

  const Gpu& gpu_;
  Shared<CUstream> stream_;
  Shared<CUevent> last_end_;
  Stream last_stream_;
  Block device_;
  Block pinned_;
};

/// The station of each workspace, for as long as an execution has it. Any thread may use this.
class Stations {
 public:
  std::shared_ptr<Station> of(const Workspace& workspace, const Gpu& gpu);

 private:
  std::mutex mutex_;
  std::map<const Workspace*, std::weak_ptr<Station>> stations_;
};

}  // namespace strop::cuda
