#pragma once

// Attention on tensor cores, with a running softmax, so that the scores never leave the registers.
//
// Nothing passes through shared memory on its way in. The terms of a sum may come in any order, so a lane
// loads 16 contiguous bytes of a row and takes them for its part of two instructions; the same shuffle of the
// values' columns leaves each lane with 8 neighbouring outputs.
//
// Config: Queries, Keys, Values and Output, whose rows count through all heads; Mask, if kHasMask; Element,
// kQueryCount, kKeyCount, kKeySize, kValueSize, kScale, kZeroesMasked; kQueryWarps and kKeyWarps, which
// divide a block's queries and all the keys; kQueryTiles and kKeyTiles, which a warp takes at a time.

#include "instructions.cuh"
#include "view.cuh"

template <class Config>
class AttentionWarp {
  using Element = typename Config::Element;

  static constexpr int kRows = 2 * Config::kQueryTiles;  ///< of one lane, 8 apart
  static constexpr int kKeyTiles = Config::kKeyTiles;    ///< of 8 keys each
  static constexpr int kKeyPieces = ceil_div(Config::kKeySize, 32);
  static constexpr int kValuePieces = ceil_div(Config::kValueSize, 32);

  using Piece = Vector<unsigned, 4>;
  using Scores = float[Config::kQueryTiles][kKeyTiles][4];

  /// The softmax of the keys so far: outputs and totals are relative to the exponential of the peak.
  struct Progress {
    float outputs[Config::kQueryTiles][kValuePieces * 4][4];
    float peaks[kRows];
    float totals[kRows];  ///< of this lane's keys
  };

 public:
  explicit AttentionWarp(const Arguments& arguments) : arguments_(arguments) {
    constexpr unsigned kBlocksPerHead = ceil_div(Config::kQueryCount, Config::kQueryWarps * kRows * 8);
    head_ = blockIdx.x / kBlocksPerHead;
    const unsigned warp =
        blockIdx.x % kBlocksPerHead * Config::kQueryWarps + threadIdx.x / kWarp % Config::kQueryWarps;
    first_query_ = warp * kRows * 8 + threadIdx.x % kWarp / 4;
  }

  __forceinline__ void run() {
    await_inputs();
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      progress_.peaks[row] = -kInfinity;
      load_row<typename Config::Queries, Config::kKeySize>(queries_[row], query_row(row));
    }
#pragma unroll 1
    for (int key = key_warp() * kKeyTiles * 8; key < Config::kKeyCount;
         key += Config::kKeyWarps * kKeyTiles * 8) {
      take_keys(key);
    }
    if constexpr (Config::kKeyWarps > 1) {
      merge_warps();
    }
    if (key_warp() == 0) {
      write();
    }
  }

 private:
  static unsigned key_warp() {
    return threadIdx.x / (kWarp * Config::kQueryWarps);
  }
  static unsigned quarter() {
    return threadIdx.x % 4;
  }

  unsigned query_row(int row) const {
    return head_ * Config::kQueryCount + smaller(first_query_ + row * 8, Config::kQueryCount - 1);
  }

  static unsigned pack(float low, float high) {
    return bit_cast<unsigned>(Vector<Element, 2>{convert<Element>(low), convert<Element>(high)});
  }

  /// exp(value - peak), which is zero where both are minus infinity.
  static float weight_of(float value, float peak) {
    return __expf(value - (peak == -kInfinity ? 0 : peak));
  }

  template <class From, int kSize, int kPieces>
  __forceinline__ void load_row(Piece (&pieces)[kPieces], unsigned row) const {
#pragma unroll
    for (int index = 0; index < kPieces; ++index) {
      const unsigned column = index * 32 + quarter() * 8;
      const auto raw = From::template read<8>(arguments_, row, smaller(column, kSize - 8));
      if constexpr (kSame<typename From::Stored, Element>) {
        pieces[index] = bit_cast<Piece>(raw);
      } else {
        pieces[index] = {pack(raw[0], raw[1]), pack(raw[2], raw[3]), pack(raw[4], raw[5]),
                         pack(raw[6], raw[7])};
      }
      pieces[index] = kSize % 32 == 0 || column < kSize ? pieces[index] : Piece::filled(0);
    }
  }

  __forceinline__ void take_keys(int first_key) {
    Piece keys[kKeyTiles][kKeyPieces];
    Piece values[kKeyTiles][kValuePieces];
    Scores biases;
#pragma unroll
    for (int tile = 0; tile < kKeyTiles; ++tile) {
      const int key = smaller(first_key + tile * 8 + threadIdx.x % kWarp / 4, Config::kKeyCount - 1);
      load_row<typename Config::Keys, Config::kKeySize>(keys[tile], head_ * Config::kKeyCount + key);
      load_row<typename Config::Values, Config::kValueSize>(values[tile], head_ * Config::kKeyCount + key);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        load_biases(biases[row / 2][tile] + row % 2 * 2, row, first_key + tile * 8 + quarter() * 2);
      }
    }

    Scores scores = {};
#pragma unroll
    for (int index = 0; index < Config::kQueryTiles * kKeyTiles; ++index) {
      const int down = index / kKeyTiles;
      const int tile = index % kKeyTiles;
#pragma unroll
      for (int word = 0; word < 4 * kKeyPieces; word += 2) {
        const Piece& upper = queries_[2 * down][word / 4];
        const Piece& lower = queries_[2 * down + 1][word / 4];
        const Piece& key = keys[tile][word / 4];
        const int at = word % 4;
        multiply_matrices<Element>(scores[down][tile], {upper[at], lower[at], upper[at + 1], lower[at + 1]},
                                   key[at], key[at + 1]);
      }
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      weigh(scores, biases, row);
    }
    add_values(scores, values);
  }

  /// The mask at two neighbouring keys; minus infinity past the last.
  __forceinline__ void load_biases(float* biases, int row, int key) const {
    constexpr int kWidth = Config::kKeyCount % 2 == 0 ? 2 : 1;
#pragma unroll
    for (int at = 0; at < 2; at += kWidth) {
      auto mask = Vector<float, kWidth>::filled(0);
      if constexpr (Config::kHasMask) {
        const int inside = smaller(key + at, Config::kKeyCount - kWidth);
        mask = Config::Mask::template load<kWidth>(arguments_, query_row(row), inside);
      }
#pragma unroll
      for (int index = 0; index < kWidth; ++index) {
        const bool is_real = Config::kKeyCount % (8 * kKeyTiles) == 0 || key + at < Config::kKeyCount;
        biases[at + index] = is_real ? mask[index] : -kInfinity;
      }
    }
  }

  /// Turns a row's scores into weights.
  __forceinline__ void weigh(Scores& scores, const Scores& biases, int row) {
    float peak = progress_.peaks[row];
#pragma unroll
    for (int index = 0; index < 2 * kKeyTiles; ++index) {
      const int at = row % 2 * 2 + index % 2;
      float& score = scores[row / 2][index / 2][at];
      score = score * Config::kScale + biases[row / 2][index / 2][at];
      peak = fmaxf(peak, score);
    }
    peak = fmaxf(peak, __shfl_xor_sync(kAllLanes, peak, 1));
    peak = fmaxf(peak, __shfl_xor_sync(kAllLanes, peak, 2));
    raise_peak(row, peak);
#pragma unroll
    for (int index = 0; index < 2 * kKeyTiles; ++index) {
      float& score = scores[row / 2][index / 2][row % 2 * 2 + index % 2];
      score = weight_of(score, peak);
      progress_.totals[row] += score;
    }
  }

  template <class Of>
  static auto& output_at(Of& progress, int row, int index) {
    return progress.outputs[row / 2][index / 2][row % 2 * 2 + index % 2];
  }

  __forceinline__ void raise_peak(int row, float peak) {
    const float fade = weight_of(progress_.peaks[row], peak);
    progress_.peaks[row] = peak;
    progress_.totals[row] *= fade;
#pragma unroll
    for (int index = 0; index < 8 * kValuePieces; ++index) {
      output_at(progress_, row, index) *= fade;
    }
  }

  __forceinline__ void add_values(const Scores& weights, const Piece (&values)[kKeyTiles][kValuePieces]) {
#pragma unroll
    for (int tile = 0; tile < kKeyTiles; tile += 2) {
#pragma unroll
      for (int word = 0; word < 4 * kValuePieces; ++word) {
        const unsigned earlier = transpose_matrix(values[tile][word / 4][word % 4]);
        const unsigned later = transpose_matrix(values[tile + 1][word / 4][word % 4]);
#pragma unroll
        for (int down = 0; down < Config::kQueryTiles; ++down) {
          const float(&a)[4] = weights[down][tile];
          const float(&b)[4] = weights[down][tile + 1];
          multiply_matrices<Element>(progress_.outputs[down][word],
                                     {pack(a[0], a[1]), pack(a[2], a[3]), pack(b[0], b[1]), pack(b[2], b[3])},
                                     earlier, later);
        }
      }
    }
  }

  /// Leaves the first of the warps that share some queries with the work of all.
  __forceinline__ void merge_warps() {
    constexpr int kStride = kWarp * Config::kQueryWarps;
    struct Spaced {
      Progress progress;
      float odd_word;  ///< spreads the lanes over the banks
    };
    auto* const all = reinterpret_cast<Spaced*>(shared_memory);
    all[threadIdx.x].progress = progress_;
    __syncthreads();
    if (key_warp() != 0) {
      return;
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      float peak = progress_.peaks[row];
#pragma unroll
      for (int warp = 1; warp < Config::kKeyWarps; ++warp) {
        peak = fmaxf(peak, all[threadIdx.x + warp * kStride].progress.peaks[row]);
      }
      raise_peak(row, peak);
#pragma unroll
      for (int warp = 1; warp < Config::kKeyWarps; ++warp) {
        const Progress& other = all[threadIdx.x + warp * kStride].progress;
        const float fade = weight_of(other.peaks[row], peak);
        progress_.totals[row] += fade * other.totals[row];
#pragma unroll
        for (int index = 0; index < 8 * kValuePieces; ++index) {
          output_at(progress_, row, index) += fade * output_at(other, row, index);
        }
      }
    }
  }

  __forceinline__ void write() const {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      float total = progress_.totals[row];
      total += __shfl_xor_sync(kAllLanes, total, 1);
      total += __shfl_xor_sync(kAllLanes, total, 2);
      const float share = Config::kZeroesMasked && total == 0 ? 0 : __fdividef(1, total);
#pragma unroll
      for (int piece = 0; piece < kValuePieces; ++piece) {
        Vector<float, 8> values;
#pragma unroll
        for (int at = 0; at < 8; ++at) {
          values[at] = output_at(progress_, row, piece * 8 + at) * share;
        }
        const unsigned column = piece * 32 + quarter() * 8;
        if (first_query_ + row * 8 < Config::kQueryCount && column < Config::kValueSize) {
          Config::Output::store(arguments_, query_row(row), column, values);
        }
      }
    }
  }

  const Arguments& arguments_;
  unsigned head_;
  unsigned first_query_;
  Piece queries_[kRows][kKeyPieces];
  Progress progress_ = {};
};

template <class Config>
void attention(const Arguments& arguments) {
  AttentionWarp<Config>(arguments).run();
}
