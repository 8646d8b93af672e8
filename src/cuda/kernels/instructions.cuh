#pragma once

// The PTX instructions behind the tiled kernels, each with its stand-in for architectures that lack it.

#include "core.cuh"

/// Operands that are stored as float32, and rounded to TensorFloat-32 on their way into a tensor core.
struct TensorFloat {
  float value;
};

/// Unsigned bytes on the left, and signed ones on the right.
struct Codes {};

template <class Element>
struct SumOf {
  using Type = float;
};

template <>
struct SumOf<Codes> {
  using Type = int;
};

inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

/// Starts to copy kBytes into shared memory or, unless `is_real`, to write as many zeros without reading.
/// kReused keeps the source in the first-level cache.
template <int kBytes, bool kReused>
void copy_to_shared(void* to, const void* from, bool is_real) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kBytes == 16 && !kReused) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
                 "r"(is_real ? kBytes : 0));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(shared_address(to)), "l"(from),
                 "r"(is_real ? kBytes : 0), "n"(kBytes));
  }
#else
  *static_cast<Bits<kBytes>*>(to) = is_real ? *static_cast<const Bits<kBytes>*>(from) : Bits<kBytes>();
#endif
}

/// Makes a group of the copies started since the last one.
inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;");
#endif
}

/// Waits until at most so many of this thread's groups are under way.
template <int kPending>
void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

/// Loads matrices of 8 rows by 16 bytes. Lanes 8i to 8i + 7 give the rows of matrix i.
inline void load_matrices(unsigned (&to)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row)));
}

inline void load_matrices(unsigned (&to)[2], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(to[0]), "=r"(to[1])
               : "r"(shared_address(row)));
}

/// Transposes an 8 x 8 matrix of 16-bit elements that is spread over a warp.
inline unsigned transpose_matrix(unsigned matrix) {
  unsigned result;
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(matrix));
  return result;
}

inline unsigned round_to_tensor_float(unsigned bits) {
  constexpr unsigned kHalfOfLastPlace = 0x1000;
  return isfinite(__uint_as_float(bits)) ? bits + kHalfOfLastPlace : bits;  // the tensor core truncates
}

template <class Element>
constexpr char kMmaForm[] = "m16n8k16.row.col.f32.f16.f16.f32";
template <>
constexpr char kMmaForm<Bfloat>[] = "m16n8k16.row.col.f32.bf16.bf16.f32";
template <>
constexpr char kMmaForm<TensorFloat>[] = "m16n8k8.row.col.f32.tf32.tf32.f32";

/// Adds the product of 16 rows and 8 columns, each 32 bytes deep. Lane 4g + t holds the sums of rows g and
/// g + 8, in columns 2t and 2t + 1.
template <class Element>
void multiply_matrices(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.%10 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1), "C"(kMmaForm<Element>));
#else
  static_assert(kSame<Element, Half>);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b0 : b1));
  }
#endif
}

template <class Element>
void multiply_matrices(int (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
  for (int quarter = 0; quarter < 4; ++quarter) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(sums[quarter % 2 * 2]), "+r"(sums[quarter % 2 * 2 + 1])
        : "r"(a[quarter]), "r"(quarter < 2 ? b0 : b1));
  }
#endif
}

// Hopper's alone -----------------------------------------------------------------------------------------

/// With `await_cluster`, a barrier for all the threads of a cluster of blocks.
inline void arrive_at_cluster() {
  asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
}

/// As `arrive_at_cluster`, for a thread that has written nothing which the others will read.
inline void arrive_at_cluster_unordered() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

inline void await_cluster() {
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

/// The same place in the shared memory of another block of the cluster.
template <class T>
const T* in_block(const T* own, unsigned rank) {
  const T* other;
  asm("mapa.u64 %0, %1, %2;" : "=l"(other) : "l"(own), "r"(rank));
  return other;
}

/// Describes rows of 128 swizzled bytes in shared memory to a warp group's tensor cores.
inline unsigned long long describe_rows(const void* first) {
  constexpr unsigned long long kEightRowsApart = 1024ULL / 16 << 32;
  constexpr unsigned long long kSwizzled = 1ULL << 62;
  constexpr unsigned kUnusedOffset = 1 << 16;
  return (shared_address(first) & 0x3FFFF) / 16 | kUnusedOffset | kEightRowsApart | kSwizzled;
}

template <class Element>
constexpr char kGroupTypes[] = "f32.f16.f16";
template <>
constexpr char kGroupTypes<Bfloat>[] = "f32.bf16.bf16";

// An asm statement has to name each of its registers.
#define SUMS_4(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 1), SUMS_4(i + 2), SUMS_4(i + 3)
#define REGISTERS_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define REGISTERS_32 \
  REGISTERS_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define REGISTERS_64                                                                                \
  REGISTERS_32                                                                                      \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50" \
  ", %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"

/// Starts to add the product of 64 rows and kColumns columns, each 32 bytes deep, in four warps together.
/// Each warp's sums are laid out as for `multiply_matrices`, 8 columns after 8.
template <class Element, int kColumns>
void multiply_in_group(float (*sums)[4], unsigned long long a, unsigned long long b) {
  if constexpr (kColumns == 32) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n32k16.%18 {" REGISTERS_16 "}, %16, %17, 1, 1, 1, 0, 0;"
                 : SUMS_16(0)
                 : "l"(a), "l"(b), "C"(kGroupTypes<Element>));
  } else if constexpr (kColumns == 64) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.%34 {" REGISTERS_32 "}, %32, %33, 1, 1, 1, 0, 0;"
                 : SUMS_16(0), SUMS_16(4)
                 : "l"(a), "l"(b), "C"(kGroupTypes<Element>));
  } else {
    static_assert(kColumns == 128);
    asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.%66 {" REGISTERS_64 "}, %64, %65, 1, 1, 1, 0, 0;"
                 : SUMS_16(0), SUMS_16(4), SUMS_16(8), SUMS_16(12)
                 : "l"(a), "l"(b), "C"(kGroupTypes<Element>));
  }
}
