#pragma once

// What a classifier's numbers mean.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "strop/engine.h"

namespace strop {

/// The entry of an engine's metadata that says "logits" or "probabilities".
inline constexpr const char* kScoresEntry = "scores";

/// Whether the only output needs a softmax, by that entry or else by the operator that computes it. Nothing
/// where neither tells, as when a softmax is spelled out in smaller operators.
std::optional<bool> gives_logits(const Engine& engine);

/// The row at `place` of `batch`, dequantised. Fails on a score that is not a number.
std::vector<float> real_scores(const Tensor& result, const TensorInfo& output, std::int64_t place,
                               std::int64_t batch);

/// Whether none is negative and they sum to 1, as nearly as the output's type allows.
bool is_distribution(std::span<const float> scores, const TensorInfo& output);

/// A lone score is the logit of its class against all else.
void apply_softmax(std::span<float> scores);

}  // namespace strop
