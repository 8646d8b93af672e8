#pragma once

struct CUstream_st;

namespace strop {

/// A cudaStream_t or CUstream, named without CUDA's headers. Null is the default stream.
using Stream = CUstream_st*;

}  // namespace strop
