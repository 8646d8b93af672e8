#include "import/tflite/tensors.h"

#include <algorithm>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "import/common/movement.h"
#include "import/common/stored_tensors.h"
#include "import/tflite/sparse.h"

namespace strop::tflite {
namespace {

using schema::TensorType;

/// The bits of an integer that shares its byte with others; 0 for every other type.
int packed_bits(TensorType type) {
  if (type == TensorType::INT2) {
    return 2;
  }
  return type == TensorType::INT4 || type == TensorType::UINT4 ? 4 : 0;
}

/// The first `count` elements of the tensor's buffer.
Tensor stored_elements(const TensorEntry& tensor, std::int64_t count) {
  const DType dtype = dtype_of(tensor);
  const std::span<const std::byte> bytes = tensor.data.span;
  if (const int bits = packed_bits(tensor.def->type()); bits != 0) {
    return unpack_integers(bytes, bits, dtype, {count});
  }
  // Some converters pad their buffers.
  const std::size_t used = std::min(bytes.size(), static_cast<std::size_t>(count) * size_of(dtype));
  return tensor_from_bytes(dtype, {count}, bytes.first(used), tensor.data.owner);
}

const schema::BlockwiseQuantization* blockwise_of(const TensorEntry& tensor) {
  const schema::QuantizationParameters* parameters = tensor.def->quantization();
  return parameters != nullptr ? parameters->details_as_BlockwiseQuantization() : nullptr;
}

/// The inputs of Quantize or Dequantize for a tensor with one scale, or one for each position along an axis.
std::vector<Value*> with_scale_and_zero_point(Builder& b, Value* x, const TensorEntry& tensor) {
  const schema::QuantizationParameters& parameters = *tensor.def->quantization();
  require(parameters.details_type() == schema::QuantizationDetails::NONE,
          "tensor '{}' is quantised by a scheme that Strop does not know", tensor.name);
  const auto scales = elements_of<float>(parameters.scale());
  auto zero_points = elements_of<std::int64_t>(parameters.zero_point());
  if (zero_points.size() <= 1) {
    zero_points.resize(scales.size(), zero_points.empty() ? 0 : zero_points.front());
  }

  Shape shape;
  if (scales.size() > 1) {
    // Old files give a bias the axis of the weights that it goes with.
    const int axis = x->rank() == 1 ? 0 : normalize_axis(parameters.quantized_dimension(), x->rank());
    require(is_equal(x->shape[axis], std::ssize(scales)).value_or(true),
            "tensor '{}' of shape {} has {} scales along axis {}", tensor.name, to_string(x->shape),
            scales.size(), axis);
    shape.assign(x->rank() - axis, 1);
    shape.front() = std::ssize(scales);
  }
  return {x, b.constant(Tensor::of(shape, scales)),
          b.constant(convert(Tensor::of(shape, zero_points), dtype_of(tensor)))};
}

/// Dequantises weights whose rows are runs of `block_size` integers, each run with a scale of its own.
Value* dequantize_blocks(Builder& b, Value* stored, const schema::BlockwiseQuantization& blocks,
                         const Subgraph& subgraph) {
  require(blocks.block_size() > 0 && elements_of<int>(blocks.block_shape()).empty(),
          "only blocks along the last axis are supported");
  const auto column = [&](int index, DType dtype) {
    require(index >= 0 && index < std::ssize(subgraph.tensors), "the blocks' parameters are missing");
    return compose::reshape_inferring(b, b.cast(b.constant(content_of(subgraph.tensors[index])), dtype),
                                      {-1, 1});
  };
  Value* runs = compose::reshape_inferring(b, stored, {-1, blocks.block_size()});
  Value* scales = column(blocks.scales(), DType::f32);
  Value* zero_points = blocks.zero_points() == kAbsent ? b.scalar(0, stored->dtype)
                                                       : column(blocks.zero_points(), stored->dtype);
  return b.reshape(b.emit(op::Dequantize{}, {runs, scales, zero_points}), stored->shape);
}

}  // namespace

std::optional<DType> held_type(const TensorEntry& tensor) {
  static const std::map<TensorType, DType> types = {
      {TensorType::FLOAT16, DType::f16},   {TensorType::BFLOAT16, DType::bf16},
      {TensorType::FLOAT32, DType::f32},   {TensorType::FLOAT64, DType::f64},
      {TensorType::COMPLEX64, DType::f32}, {TensorType::COMPLEX128, DType::f64},
      {TensorType::INT2, DType::i8},       {TensorType::INT4, DType::i8},
      {TensorType::INT8, DType::i8},       {TensorType::INT16, DType::i16},
      {TensorType::INT32, DType::i32},     {TensorType::INT64, DType::i64},
      {TensorType::UINT4, DType::u8},      {TensorType::UINT8, DType::u8},
      {TensorType::UINT16, DType::u16},    {TensorType::UINT32, DType::u32},
      {TensorType::UINT64, DType::u64},    {TensorType::BOOL, DType::boolean},
      {TensorType::RESOURCE, DType::u8},
  };
  const auto found = types.find(tensor.def->type());
  return found != types.end() ? std::optional(found->second) : std::nullopt;
}

DType dtype_of(const TensorEntry& tensor) {
  if (const std::optional<DType> dtype = held_type(tensor)) {
    return *dtype;
  }
  fail("tensor '{}' has the unsupported type {}", tensor.name,
       schema::EnumNameTensorType(tensor.def->type()));
}

bool is_complex(const TensorEntry& tensor) {
  return tensor.def->type() == TensorType::COMPLEX64 || tensor.def->type() == TensorType::COMPLEX128;
}

bool is_list(const TensorEntry& tensor) {
  return tensor.def->type() == TensorType::VARIANT;
}

Dims declared_shape(const TensorEntry& tensor) {
  const auto signature = elements_of<std::int64_t>(tensor.def->shape_signature());
  Dims shape;
  for (const std::int64_t size : signature.size() == tensor.shape.size() ? signature : tensor.shape) {
    shape.push_back(size >= 0 ? Dim(size)
                              : Dim::size_symbol(fmt::format("{}[{}]", tensor.name, shape.size())));
  }
  if (is_complex(tensor)) {
    shape.emplace_back(2);
  }
  return shape;
}

bool has_content(const TensorEntry& tensor) {
  const bool stores_nothing = std::ranges::count(tensor.shape, 0) > 0 || tensor.def->sparsity() != nullptr;
  return !tensor.data.span.empty() || stores_nothing || tensor.def->external_buffer() != 0;
}

Tensor content_of(const TensorEntry& tensor) {
  return with_context(fmt::format("tensor '{}'", tensor.name), [&] {
    require(tensor.def->external_buffer() == 0,
            "its content lies in another file; export the model with its weights inside");
    Shape shape = tensor.shape;
    if (is_complex(tensor)) {
      shape.push_back(2);
    }
    if (const schema::Sparsity* sparsity = tensor.def->sparsity()) {
      const std::vector<std::int64_t> offsets = sparse_offsets(*sparsity, shape);
      return densify(stored_elements(tensor, std::ssize(offsets)), offsets, shape);
    }
    return stored_elements(tensor, element_count(shape)).reshaped(shape);
  });
}

bool is_quantized(const TensorEntry& tensor) {
  const schema::QuantizationParameters* parameters = tensor.def->quantization();
  if (parameters == nullptr || !is_integer(held_type(tensor).value_or(DType::f32))) {
    return false;
  }
  // Old files give plain integers a scale of zero.
  const flatbuffers::Vector<float>* scales = parameters->scale();
  const bool has_scale =
      scales != nullptr && (scales->size() > 1 || (scales->size() == 1 && scales->Get(0) != 0));
  return has_scale || parameters->details_type() != schema::QuantizationDetails::NONE;
}

std::optional<Quantization> quantization_of(const TensorEntry& tensor) {
  if (!is_quantized(tensor)) {
    return std::nullopt;
  }
  const auto scales = elements_of<float>(tensor.def->quantization()->scale());
  const auto zero_points = elements_of<std::int64_t>(tensor.def->quantization()->zero_point());
  if (scales.size() != 1) {
    return std::nullopt;
  }
  return Quantization{scales.front(), zero_points.empty() ? 0 : zero_points.front()};
}

Value* to_real(Builder& b, Value* stored, const TensorEntry& tensor, const Subgraph& subgraph) {
  if (const schema::BlockwiseQuantization* blocks = blockwise_of(tensor)) {
    return dequantize_blocks(b, stored, *blocks, subgraph);
  }
  return is_quantized(tensor) ? b.emit(op::Dequantize{}, with_scale_and_zero_point(b, stored, tensor))
                              : stored;
}

Value* to_stored(Builder& b, Value* real, const TensorEntry& tensor) {
  if (!is_quantized(tensor) || !is_float(real->dtype)) {
    return b.cast(real, dtype_of(tensor));
  }
  Value* stored = b.emit(op::Quantize{}, with_scale_and_zero_point(b, b.cast(real, DType::f32), tensor));
  if (const int bits = packed_bits(tensor.def->type()); bits != 0) {
    const int lowest = stored->dtype == DType::i8 ? -(1 << (bits - 1)) : 0;
    return b.clamp(stored, lowest, lowest + (1 << bits) - 1);
  }
  return stored;
}

}  // namespace strop::tflite
