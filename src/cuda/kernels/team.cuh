#pragma once

#include "core.cuh"

/// kSize threads that share one job, in a block of kTeams such teams. A team's members are neighbours or,
/// if kInterleaved, the teams are. Both counts are powers of two.
template <int kSize, int kTeams, bool kInterleaved = false>
struct Team {
  static unsigned member() { return kInterleaved ? threadIdx.x / kTeams : threadIdx.x % kSize; }

  /// The team's number in the grid.
  static unsigned number() { return blockIdx.x * kTeams + team_in_block(); }

  /// Gives every member the same combination of all their values. The whole block calls it.
  template <class T, class Combine>
  static T fold(T value, const Combine& combine) {
#pragma unroll
    for (int distance = kSpacing; distance < smaller(kWarp, kSpacing * kSize); distance *= 2) {
      value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
    }
    if constexpr (kSize > 1 && kSpacing * kSize > kWarp) {
      constexpr int kStep = larger(kWarp, kSpacing);
      __shared__ T partials[kSize * kTeams];
      partials[threadIdx.x] = value;
      __syncthreads();
      const T* const first = partials + team_in_block() * (kInterleaved ? 1 : kSize);
      value = first[0];
#pragma unroll
      for (int at = kStep; at < kSpacing * kSize; at += kStep) {
        value = combine(value, first[at]);
      }
      __syncthreads();
    }
    return value;
  }

  static float sum(float value) {
    return fold(value, [](float a, float b) { return a + b; });
  }

 private:
  static constexpr int kSpacing = kInterleaved ? kTeams : 1;

  static unsigned team_in_block() {
    return kInterleaved ? threadIdx.x % kTeams : threadIdx.x / kSize;
  }
};
