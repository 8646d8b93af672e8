#pragma once

// Calibrations on disk: docs/calibration.md gives the format.

#include <filesystem>
#include <string>

#include "base/file.h"
#include "calibrate/calibration.h"
#include "import/model.h"

namespace strop {

/// The model that a calibration file belongs to.
struct CalibratedModel {
  const Model& model;
  const Bytes& content;  ///< of the model's file
  std::string name;      ///< of the model's file, for people
};

/// Replaces nothing but an empty file or another of Strop's calibrations.
void write_calibration(const std::filesystem::path& path, const Calibration& calibration,
                       const CalibratedModel& model);

/// Reads Strop's file or TensorRT's calibration cache, known by their content. Fails unless it was made for
/// this model. `request` is the one from which the graph to be quantised is lowered.
Calibration read_calibration(const std::filesystem::path& path, const CalibratedModel& model,
                             const ImportRequest& request);

}  // namespace strop
