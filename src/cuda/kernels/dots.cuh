#pragma once

// Products with few rows, whose time goes into reading the right side. Sums are float32 throughout.

#include "epilogue.cuh"
#include "team.cuh"

/// A team makes one column of kRowsAtOnce rows, from a row of Right.
///
/// Config: Left, Right, Finish, Output, kRows, kColumns, kDepth, kWidth, kTeamSize, kTeams, kRowsAtOnce;
/// kRowsPerRight, after which the next matrix of Right takes over; and kRightIsConstant.
template <class Config>
void dots(const Arguments& arguments) {
  using Threads = Team<Config::kTeamSize, Config::kTeams>;
  using Left = typename Config::Left;
  using Right = typename Config::Right;
  constexpr int kWidth = Config::kWidth;
  constexpr int kRowsAtOnce = Config::kRowsAtOnce;
  constexpr int kSteps = ceil_div(Config::kDepth, Config::kTeamSize * kWidth);
  constexpr int kRounds = ceil_div(kSteps, 10);
  constexpr int kHeld = ceil_div(kSteps, kRounds);
  constexpr unsigned kJobs = ceil_div(Config::kRows, kRowsAtOnce) * Config::kColumns;

  const unsigned job = smaller(Threads::number(), kJobs - 1);
  const unsigned column = job % Config::kColumns;
  const unsigned first_row = job / Config::kColumns * kRowsAtOnce;
  const auto row_at = [&](int index) { return smaller(first_row + index, Config::kRows - 1); };
  const auto depth_at = [](int step) { return (step * Config::kTeamSize + Threads::member()) * kWidth; };

  typename Right::template Raw<kWidth> weights[kHeld];
  const auto read_weights = [&](int round) {
    const unsigned row = first_row / Config::kRowsPerRight * Config::kColumns + column;
#pragma unroll
    for (int step = 0; step < kHeld; ++step) {
      const unsigned depth = smaller(depth_at(round * kHeld + step), Config::kDepth - kWidth);
      weights[step] = Right::template read<kWidth>(arguments, row, depth);
    }
  };
  if constexpr (Config::kRightIsConstant) {
    read_weights(0);
  }
  await_inputs();

  typename Config::Finish::template Operands<1> operands[kRowsAtOnce];
#pragma unroll
  for (int index = 0; index < kRowsAtOnce; ++index) {
    operands[index] = Config::Finish::template fetch<1>(arguments, row_at(index), column);
  }
  float sums[kRowsAtOnce] = {};
#pragma unroll 1
  for (int round = 0; round < kRounds; ++round) {
    if (round > 0 || !Config::kRightIsConstant) {
      read_weights(round);
    }
#pragma unroll
    for (int step = 0; step < kHeld; ++step) {
      const unsigned depth = depth_at(round * kHeld + step);
#pragma unroll
      for (int index = 0; index < kRowsAtOnce; ++index) {
        const auto left =
            Left::template read<kWidth>(arguments, row_at(index), smaller(depth, Config::kDepth - kWidth));
        float sum = 0;
#pragma unroll
        for (int at = 0; at < kWidth; ++at) {
          sum += left[at] * weights[step][at];
        }
        sums[index] += depth < Config::kDepth ? sum : 0;
      }
    }
  }

#pragma unroll
  for (int index = 0; index < kRowsAtOnce; ++index) {
    const Vector<float, 1> sum = {Threads::sum(sums[index])};
    if (Threads::member() == 0 && Threads::number() < kJobs && first_row + index < Config::kRows) {
      Config::Output::store(arguments, first_row + index, column,
                            Config::Finish::apply(sum, operands[index]));
    }
  }
}

/// One row times a matrix whose rows are read only where the input is not zero. A block takes a warp's
/// width of columns and a share of the depth, and writes their sums to row blockIdx.y of the output.
///
/// Config: Left, Right, Output, kColumns, kDepth, kWidth, kSplit.
template <class Config>
void skip_zeros(const Arguments& arguments) {
  constexpr int kWidth = Config::kWidth;
  constexpr int kWarps = Config::kThreads / kWarp;
  constexpr int kInFlight = 8;
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const unsigned first_column = blockIdx.x * kWarp * kWidth;
  const unsigned column = smaller(first_column + lane * kWidth, Config::kColumns - kWidth);
  await_inputs();

  float sums[kWidth] = {};
  for (int first = (blockIdx.y * kWarps + warp) * kWarp; first < Config::kDepth;
       first += Config::kSplit * Config::kThreads) {
    const bool inside = first + lane < Config::kDepth;
    const float input = inside ? Config::Left::template load<1>(arguments, 0, first + lane)[0] : 0;
    for (unsigned pending = __ballot_sync(kAllLanes, input != 0); pending != 0;) {
      typename Config::Right::template Raw<kWidth> weights[kInFlight] = {};
      float factors[kInFlight];
#pragma unroll
      for (int index = 0; index < kInFlight; ++index, pending &= pending - 1) {
        const int source = __ffs(pending) - 1;
        const float factor = __shfl_sync(kAllLanes, input, source);
        factors[index] = pending != 0 ? factor : 0;
        if (pending != 0) {
          weights[index] = Config::Right::template read_once<kWidth>(arguments, first + source, column);
        }
      }
#pragma unroll
      for (int index = 0; index < kInFlight * kWidth; ++index) {
        sums[index % kWidth] += factors[index / kWidth] * weights[index / kWidth][index % kWidth];
      }
    }
  }

  __shared__ float partials[kWarps][kWarp * kWidth];
#pragma unroll
  for (int at = 0; at < kWidth; ++at) {
    partials[warp][lane * kWidth + at] = sums[at];
  }
  __syncthreads();
  for (int at = threadIdx.x; at < kWarp * kWidth && first_column + at < Config::kColumns;
       at += Config::kThreads) {
    Vector<float, 1> sum = {0};
#pragma unroll
    for (int other = 0; other < kWarps; ++other) {
      sum[0] += partials[other][at];
    }
    Config::Output::store(arguments, blockIdx.y, first_column + at, sum);
  }
}
