// Convolutions of one or two dimensions by cuDNN, where it is installed.

#include <algorithm>

#include "cuda/tactics/foreign.h"
#include "cuda/tactics/table.h"

#if __has_include(<cudnn.h>)
#include <cudnn.h>

#define STROP_CUDNN(function, ...) check_cudnn(STROP_IMPORT(*cudnn(), function)(__VA_ARGS__), #function)

namespace strop::cuda {
namespace {

const std::optional<SharedLibrary>& cudnn() {
  static const auto library = SharedLibrary::open_if_present(fmt::format("libcudnn.so.{}", CUDNN_MAJOR));
  return library;
}

void check_cudnn(cudnnStatus_t status, const char* function) {
  if (status != CUDNN_STATUS_SUCCESS) {
    fail("{} failed: {}", function, STROP_IMPORT(*cudnn(), cudnnGetErrorString)(status));
  }
}

cudnnHandle_t new_cudnn_handle() {
  cudnnHandle_t handle = nullptr;
  STROP_CUDNN(cudnnCreate, &handle);
  return handle;
}

struct DnnConvolution {
  Precision precision;
  Slide height;
  Slide width;
  std::int64_t images;
  std::int64_t groups;
  std::int64_t channels;  ///< of one group
  std::int64_t outputs;   ///< of one group

  cudnnDataType_t type() const {
    constexpr std::array kTypes = {CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, CUDNN_DATA_BFLOAT16, CUDNN_DATA_HALF};
    return kTypes.at(static_cast<std::size_t>(precision));
  }

  auto tensor(std::int64_t per_group, std::int64_t Slide::*size) const {
    cudnnTensorDescriptor_t description = nullptr;
    STROP_CUDNN(cudnnCreateTensorDescriptor, &description);
    auto result = owned(description, STROP_IMPORT(*cudnn(), cudnnDestroyTensorDescriptor));
    STROP_CUDNN(cudnnSetTensor4dDescriptor, description, CUDNN_TENSOR_NHWC, type(), images,
                groups * per_group, height.*size, width.*size);
    return result;
  }

  auto filter() const {
    cudnnFilterDescriptor_t description = nullptr;
    STROP_CUDNN(cudnnCreateFilterDescriptor, &description);
    auto result = owned(description, STROP_IMPORT(*cudnn(), cudnnDestroyFilterDescriptor));
    STROP_CUDNN(cudnnSetFilter4dDescriptor, description, type(), CUDNN_TENSOR_NHWC, groups * outputs,
                channels, height.size, width.size);
    return result;
  }

  auto operation() const {
    cudnnConvolutionDescriptor_t description = nullptr;
    STROP_CUDNN(cudnnCreateConvolutionDescriptor, &description);
    auto result = owned(description, STROP_IMPORT(*cudnn(), cudnnDestroyConvolutionDescriptor));
    STROP_CUDNN(cudnnSetConvolution2dDescriptor, description, height.before, width.before, height.step,
                width.step, height.dilation, width.dilation, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    STROP_CUDNN(cudnnSetConvolutionGroupCount, description, groups);
    STROP_CUDNN(cudnnSetConvolutionMathType, description,
                precision == Precision::fp32 ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH);
    return result;
  }

  void operator()(std::span<std::byte* const> at, Stream stream) const {
    const float one = 1;
    const float zero = 0;
    with_handle(new_cudnn_handle, [&](cudnnHandle_t handle) {
      STROP_CUDNN(cudnnSetStream, handle, stream);
      STROP_CUDNN(cudnnConvolutionForward, handle, &one, tensor(channels, &Slide::input).get(), at[0],
                  filter().get(), at[1], operation().get(), CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                  at[3], kForeignWorkspace, &zero, tensor(outputs, &Slide::output).get(), at[2]);
    });
  }
};

/// cuDNN pads both ends alike.
bool is_evenly_padded(const Slide& axis) {
  const std::int64_t room = axis.input + 2 * axis.before - (axis.size - 1) * axis.dilation - 1;
  return axis.before >= 0 && room >= 0 && room / axis.step + 1 == axis.output;
}

}  // namespace

std::vector<Offer> offer_cudnn(const Problem& problem) {
  const std::optional<Product> product = foreign_product_of(problem);
  if (!product || product->window_axes < 1 || product->window_axes > 2 ||
      product->pitch() != product->depth() || !std::ranges::all_of(product->slides.axes, is_evenly_padded) ||
      !cudnn()) {
    return {};
  }
  return {foreign_offer(
      "cudnn", *product,
      DnnConvolution{product->precision, product->slides.axes[1], product->slides.axes[2], product->images(),
                     product->groups(), product->padded_channels(), product->outputs})};
}

}  // namespace strop::cuda
#else
std::vector<strop::cuda::Offer> strop::cuda::offer_cudnn(const Problem& /*problem*/) {
  return {};
}
#endif
