#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "calibrate/samples.h"
#include "engine/network.h"
#include "plan/deviation.h"

namespace strop {

/// What an engine is compared with: another network, or results that were saved.
struct Reference {
  std::string description;
  std::shared_ptr<const Network> network;
  /// By the name of an output. Those that are missing are not compared.
  NamedTensors results;
};

/// Shares the engine's own network.
Reference reference_to(const Engine& engine);

/// The engine's graph in float32 with plain sums, on its own device. Fails if Strop quantised it.
Reference fp32_reference(const Engine& engine);

/// What `against` means for an engine that was loaded from `model` with `options`:
///
/// - "fp32": the same in float32;
/// - a device: the same on that device;
/// - a folder: its .npy files, each named for an output or as `strop run --save` names them;
/// - a .npy file: the only output;
/// - any other file: a model or an engine.
Reference find_reference(const std::string& against, const Engine& engine, const std::filesystem::path& model,
                         const Options& options);

/// How one tensor differs from its reference.
struct Difference {
  std::string name;
  std::string type;       ///< of a layer, such as "Conv"
  std::string precision;  ///< of a layer; for an output, the type of its elements
  Deviation deviation;
  /// Relative, in the L2 norm; for indices and booleans, the share that differ. Infinite where the shapes
  /// differ, or a NaN or an infinity is not in both.
  double error = 0;
  /// What else is wrong; empty if nothing is.
  std::string fault;

  bool exceeds(double tolerance) const { return error > tolerance || !fault.empty(); }
};

struct Discrepancy {
  std::string subject;
  std::string reference;
  std::int64_t samples = 0;
  double tolerance = 0;
  /// Over all the samples.
  std::vector<Difference> outputs;
  /// On the sample whose outputs differ most, in the order of their running.
  std::vector<Difference> layers;

  /// Only the outputs count, since later layers often forgive the error of earlier ones.
  bool passed() const;

  /// The position of the first layer beyond the tolerance.
  std::optional<std::size_t> first_diverging() const;
};

/// Runs each sample from the initial state. The default tolerance is 1e-4 where both sides are float32, and
/// otherwise the guard's for the lower precision.
Discrepancy compare(const Engine& engine, const Reference& reference, const SampleStream& samples,
                    std::optional<double> tolerance);

/// A stream of one sample.
SampleStream only(Sample sample);

}  // namespace strop
