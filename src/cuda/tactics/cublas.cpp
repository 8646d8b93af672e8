// Matrix products and pointwise convolutions by cuBLASLt, where it is installed.

#include <algorithm>

#include "cuda/tactics/foreign.h"
#include "cuda/tactics/table.h"

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>

#define STROP_CUBLAS(function, ...) check_cublas(STROP_IMPORT(*cublas(), function)(__VA_ARGS__), #function)

namespace strop::cuda {
namespace {

const std::optional<SharedLibrary>& cublas() {
  static const auto library =
      SharedLibrary::open_if_present(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR));
  return library;
}

void check_cublas(cublasStatus_t status, const char* function) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    fail("{} failed: {}", function, STROP_IMPORT(*cublas(), cublasLtGetStatusString)(status));
  }
}

cublasLtHandle_t new_cublas_handle() {
  cublasLtHandle_t handle = nullptr;
  STROP_CUBLAS(cublasLtCreate, &handle);
  return handle;
}

/// cuBLAS counts down the columns, so it sees each of our matrices transposed.
struct BlasProduct {
  Precision precision;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t pitch;

  auto matrix(std::int64_t length, std::int64_t count, std::int64_t stride) const {
    constexpr std::array kTypes = {CUDA_R_32F, CUDA_R_32F, CUDA_R_16BF, CUDA_R_16F};
    cublasLtMatrixLayout_t layout = nullptr;
    STROP_CUBLAS(cublasLtMatrixLayoutCreate, &layout, kTypes.at(static_cast<std::size_t>(precision)), length,
                 count, stride);
    return owned(layout, STROP_IMPORT(*cublas(), cublasLtMatrixLayoutDestroy));
  }

  auto operation() const {
    const auto arithmetic = precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    cublasLtMatmulDesc_t description = nullptr;
    STROP_CUBLAS(cublasLtMatmulDescCreate, &description, arithmetic, CUDA_R_32F);
    auto result = owned(description, STROP_IMPORT(*cublas(), cublasLtMatmulDescDestroy));
    const cublasOperation_t transpose = CUBLAS_OP_T;
    STROP_CUBLAS(cublasLtMatmulDescSetAttribute, description, CUBLASLT_MATMUL_DESC_TRANSA, &transpose,
                 sizeof(transpose));
    return result;
  }

  void operator()(std::span<std::byte* const> at, Stream stream) const {
    const float one = 1;
    const float zero = 0;
    const auto result = matrix(columns, rows, columns);
    with_handle(new_cublas_handle, [&](cublasLtHandle_t handle) {
      STROP_CUBLAS(cublasLtMatmul, handle, operation().get(), &one, at[1],
                   matrix(depth, columns, pitch).get(), at[0], matrix(depth, rows, depth).get(), &zero, at[2],
                   result.get(), at[2], result.get(), nullptr, at[3], kForeignWorkspace, stream);
    });
  }
};

bool is_pointwise(const Slide& axis) {
  return axis.size == 1 && axis.step == 1 && axis.before == 0 && axis.input == axis.output;
}

}  // namespace

std::vector<Offer> offer_cublas(const Problem& problem) {
  const std::optional<Product> product = foreign_product_of(problem);
  if (!product || product->groups() > 1 || !std::ranges::all_of(product->slides.axes, is_pointwise) ||
      !cublas()) {
    return {};
  }
  return {foreign_offer("cublas", *product,
                        BlasProduct{product->precision, product->rows(), product->columns(), product->depth(),
                                    product->pitch()})};
}

}  // namespace strop::cuda
#else
std::vector<strop::cuda::Offer> strop::cuda::offer_cublas(const Problem& /*problem*/) {
  return {};
}
#endif
