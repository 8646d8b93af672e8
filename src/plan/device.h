#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/log.h"
#include "plan/backend.h"
#include "plan/precision.h"
#include "plan/tuner.h"
#include "plan/weight_store.h"

namespace strop {

struct BackendOptions {
  /// The most threads that a run uses, the caller's included.
  int threads = 1;
  /// Null chooses by estimate alone.
  std::shared_ptr<Tuner> tuner;
  Log log;
  PrecisionPolicy precision;
};

/// What a device can do at best.
struct Roofline {
  double flops = 0;             ///< operations a second, in plain multiply-adds
  double bytes_per_second = 0;  ///< read from its main memory
};

/// The tactics of the layers that take a plan's inputs to an accelerator, and its outputs back.
inline constexpr std::string_view kUploadTactic = "upload";
inline constexpr std::string_view kDownloadTactic = "download";

/// The memory and the streams of a device that works apart from the host.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  /// Its number among the CUDA devices.
  virtual int ordinal() const = 0;

  /// Memory on the device, which work on `stream` may use at once.
  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes, Stream stream) const = 0;

  /// Copies in either direction, after the stream's earlier work, and waits for the end.
  virtual void copy(const std::byte* from, std::byte* to, std::size_t bytes, Stream stream) const = 0;

  /// Waits for the stream's work.
  virtual void wait(Stream stream) const = 0;

  /// The seconds, by the device's own clock, of the work that `enqueue` gives to a stream.
  virtual double time(const std::function<void(Stream)>& enqueue) const = 0;

  /// A tensor in the device's memory: with its elements unset, or a copy of one on the host.
  Tensor new_tensor(DType dtype, const Shape& shape, Stream stream) const;
  Tensor upload(const Tensor& tensor, Stream stream) const;
};

/// Something that runs plans. It lasts as long as the process, and any thread may use it.
class Device {
 public:
  virtual ~Device() = default;

  /// Such as "AMD EPYC (avx512)". Packed weights and timings hold only where this is the same.
  virtual std::string name() const = 0;

  /// The floating-point precisions that a permit can gain from here: the quickest first, and fp32 last.
  virtual std::vector<Precision> precisions() const = 0;

  virtual std::unique_ptr<Backend> make_backend(BackendOptions options,
                                                std::shared_ptr<WeightStore> store) const = 0;

  /// Takes about a tenth of a second.
  virtual Roofline measure_roofline(int threads, Precision precision) const = 0;

  /// Null for the CPU.
  virtual const Accelerator* accelerator() const { return nullptr; }
};

}  // namespace strop
