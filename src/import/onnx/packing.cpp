// Small integers packed into words, and the operators whose weights are stored so.

#include <bit>
#include <limits>

#include "import/common/movement.h"
#include "import/onnx/layers.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

/// How digits make up numbers, the least significant first.
struct Digits {
  std::int64_t radix = 2;
  std::int64_t count = 1;

  /// radix ^ count.
  std::int64_t range() const {
    std::int64_t range = 1;
    for (std::int64_t i = 0; i < count; ++i) {
      require(range <= std::numeric_limits<std::int64_t>::max() / radix, "a group does not fit 63 bits");
      range *= radix;
    }
    return range;
  }

  Value* place_values(Builder& b) const {
    Integers values = {1};
    while (std::ssize(values) < count) {
      values.push_back(values.back() * radix);
    }
    return b.constant(Tensor::of({count}, values));
  }
};

/// Views the last axis as `groups` runs of `size`, after padding or cropping it to that.
Value* in_runs(Builder& b, Value* x, const Dim& groups, const Dim& size) {
  require(x->rank() > 0, "a scalar has no blocks");
  Dims shape = x->shape;
  shape.back() = groups;
  shape.push_back(size);
  return b.reshape(compose::fit(b, x, -1, groups * size), std::move(shape));
}

Value* without_runs(Builder& b, Value* x) {
  require(x->rank() > 1, "a scalar cannot be unpacked");
  Dims shape(x->shape.begin(), x->shape.end() - 1);
  shape.back() = shape.back() * x->shape.back();
  return b.reshape(x, std::move(shape));
}

Value* join_digits(Builder& b, Value* x, const Digits& digits) {
  Value* runs = in_runs(b, x, ceil_div(x->shape.back(), Dim(digits.count)), digits.count);
  return b.reduce(op::Reduction::sum, b.multiply(runs, digits.place_values(b)), {-1}, false);
}

Value* split_digits(Builder& b, Value* x, const Digits& digits) {
  Value* shifted = b.divide(b.unsqueeze(x, {-1}), digits.place_values(b));
  return without_runs(b, b.apply(Function::modulo, shifted, b.from_dim(digits.radix)));
}

/// Codes make groups, groups make a stream of bits, and that makes words.
struct Packing {
  Packing(Call& call, DType word_type) : axis(call.integer("axis", -1)) {
    require(word_type == DType::u8 || word_type == DType::u32, "words must be uint8 or uint32");
    if (call.has("bits")) {
      require(call.positive("bits") <= 8, "a code has at most 8 bits");
      group.radix = std::int64_t{1} << call.positive("bits");
    } else {
      group = {call.positive("radix"), call.positive("group_size")};
      require(group.radix >= 2, "the radix must be at least 2");
    }
    group_bits.count =
        static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(group.range() - 1)));
    word_bits.count = 8 * static_cast<std::int64_t>(size_of(word_type));
  }

  std::int64_t axis;
  Digits group;
  Digits group_bits;
  Digits word_bits;
};

Operands pack(Builder& b, Call& call) {
  const DType word_type = call.dtype("output_type", DType::u8);
  const Packing packing(call, word_type);
  Value* codes = b.cast(b.move_axis(call.input(0), packing.axis, -1), DType::i64);
  Value* bits = split_digits(b, join_digits(b, codes, packing.group), packing.group_bits);
  return {b.move_axis(b.cast(join_digits(b, bits, packing.word_bits), word_type), -1, packing.axis)};
}

Operands unpack(Builder& b, Call& call) {
  const Packing packing(call, call.input(0)->dtype);
  Value* words = b.cast(b.move_axis(call.input(0), packing.axis, -1), DType::i64);
  Value* groups = join_digits(b, split_digits(b, words, packing.word_bits), packing.group_bits);
  Value* codes = b.slice(split_digits(b, groups, packing.group), -1, 0, dim_of(b, call.input(1)));
  return {b.move_axis(b.cast(codes, DType::u8), -1, packing.axis)};
}

/// Splits each byte into fields of `bits`, lowest first, which lengthens the last axis. No step gives more
/// elements than it takes, so constants of any size are folded.
Value* unpack_bytes(Builder& b, Value* bytes, std::int64_t bits) {
  require(bytes->dtype == DType::u8 && 8 % bits == 0, "fields of {} bits are not supported", bits);
  std::vector<Value*> fields;
  for (std::int64_t shift = 0; shift < 8; shift += bits) {
    Value* shifted = b.apply(Function::shift_right, bytes, static_cast<double>(shift));
    fields.push_back(b.apply(Function::bit_and, shifted, (1 << bits) - 1));
  }
  return without_runs(b, compose::stack(b, fields, -1));
}

/// The weights become float once, so the product is an ordinary one.
Operands matmul_n_bits(Builder& b, Call& call) {
  call.ignore({"accuracy_level"});  // it only permits less accuracy
  call.refuse_input(4, "g_idx");
  require(!call.flag("weight_prepacked"), "prepacked weights are not supported");
  const std::int64_t bits = call.positive("bits", 4);
  const std::int64_t depth = call.positive("K");
  const std::int64_t block = call.positive("block_size");
  const Dims blocks = {call.positive("N"), ceil_div(Dim(depth), Dim(block))};
  const auto rows = [&](Value* x) { return compose::reshape_inferring(b, x, {blocks[0], -1}); };
  const auto per_block = [&](Value* x) { return in_runs(b, x, blocks[1], 1); };

  Value* codes = in_runs(b, unpack_bytes(b, rows(call.input(1)), bits), blocks[1], block);
  Value* scales = per_block(rows(call.input(2)));
  Value* zeros = call.optional_input(3);
  Value* weights = nullptr;
  if (zeros != nullptr && zeros->dtype != DType::u8) {
    weights = b.multiply(b.subtract(b.cast(codes, scales->dtype), per_block(rows(zeros))), scales);
  } else {
    zeros = zeros != nullptr ? per_block(unpack_bytes(b, rows(zeros), bits))
                             : b.scalar(1 << (bits - 1), DType::u8);
    weights = b.emit(op::Dequantize{}, {codes, scales, zeros});
  }
  Value* y = b.matmul(call.input(0), b.transpose(b.slice(without_runs(b, weights), 1, 0, depth), {1, 0}));
  Value* bias = call.optional_input(5);
  return {bias != nullptr ? b.add(y, bias) : y};
}

/// Only the rows that are gathered are unpacked.
Operands gather_block_quantized(Builder& b, Call& call) {
  const Operand& table = call.operand(0);
  const bool is_packed = table.narrow == nullptr;
  const int rank = (is_packed ? call.input(0) : table.tensor)->rank();
  const int axis = normalize_axis(call.integer("gather_axis", 0), rank);
  require(normalize_axis(call.integer("quantize_axis", 1), rank) == rank - 1 && axis != rank - 1,
          "only blocks along the last axis, gathered along another, are supported");
  const std::int64_t bits = call.positive("bits", 4);
  const auto gathered_codes = [&](Value* all) {
    Value* rows = b.gather(all, call.input(1), axis);
    return is_packed ? unpack_bytes(b, rows, bits) : rows;
  };

  Value* codes = gathered_codes(table.tensor);
  Value* scales = b.gather(call.input(2), call.input(1), axis);
  const Dim blocks = compose::size_at(scales, -1);
  Value* zeros = call.operand(3).tensor;
  zeros = zeros != nullptr ? in_runs(b, gathered_codes(zeros), blocks, 1)
                           : b.scalar(is_packed ? 1 << (bits - 1) : 0, codes->dtype);
  Value* runs = in_runs(b, codes, blocks, call.positive("block_size", 128));
  Value* real = b.emit(op::Dequantize{}, {runs, b.unsqueeze(scales, {-1}), zeros});
  return {b.slice(without_runs(b, real), -1, 0, codes->shape.back())};
}

/// A GGUF format whose blocks hold 32 numbers: a scale, perhaps an offset, perhaps each code's fifth bit,
/// and then the codes.
struct BlockFormat {
  std::int64_t bits = 4;
  double zero = 0;  ///< the code that stands for zero
  bool has_offset = false;
  bool scale_is_exponent = false;  ///< a byte, where it is otherwise a float16
  std::vector<float> levels = {};  ///< what the codes stand for, where they are not evenly spaced
};

BlockFormat block_format(Call& call) {
  require(call.has("format"), "attribute 'format' is missing");
  return call.choice<BlockFormat>(
      "format",
      {{"gguf:q4_0", {.zero = 8}},
       {"gguf:q4_1", {.has_offset = true}},
       {"gguf:q5_0", {.bits = 5, .zero = 16}},
       {"gguf:q5_1", {.bits = 5, .has_offset = true}},
       {"gguf:q8_0", {.bits = 8}},
       {"gguf:iq4_nl",
        {.levels = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}}},
       {"gguf:mxfp4",
        {.scale_is_exponent = true, .levels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}}}});
}

Operands dequantize_packed(Builder& b, Call& call) {
  const BlockFormat format = block_format(call);
  const Dims shape = to_dims(call.integers("shape"));
  const Dims sizes = {format.scale_is_exponent ? 1 : 2, format.has_offset ? 2 : 0, format.bits == 5 ? 4 : 0,
                      format.bits == 8 ? 32 : 16};
  Value* blocks = b.reshape(call.input(0),
                            {floor_div(product(shape), Dim(32)), sizes[0] + sizes[1] + sizes[2] + sizes[3]});
  const std::vector<Value*> fields = compose::split(b, blocks, 1, sizes);
  const auto read_half = [&](Value* bytes) {
    Value* bits = b.cast(join_digits(b, b.cast(bytes, DType::i64), {256, 2}), DType::u16);
    return b.cast(b.emit(op::Reinterpret{DType::f16}, {bits}), DType::f32);
  };

  Value* codes = b.cast(fields[3], DType::i8);
  if (format.bits < 8) {
    codes = b.concat(
        {b.apply(Function::bit_and, fields[3], 15), b.apply(Function::shift_right, fields[3], 4)}, 1);
  }
  if (format.bits == 5) {
    codes = b.add(codes, b.multiply(unpack_bytes(b, fields[2], 1), 16));
  }
  Value* y = format.levels.empty()
                 ? b.subtract(b.cast(codes, DType::f32), format.zero)
                 : b.gather(b.constant(Tensor::of({16}, format.levels)), b.cast(codes, DType::i32), 0);
  y = b.multiply(y, format.scale_is_exponent
                        ? b.apply(Function::power, 2, b.subtract(b.cast(fields[0], DType::f32), 128))
                        : read_half(fields[0]));
  y = format.has_offset ? b.add(y, read_half(fields[1])) : y;
  return {b.cast(b.reshape(y, shape), call.dtype("output_dtype", DType::f32))};
}

constexpr Operator kPackingOperators[] = {
    {"DequantizePacked", dequantize_packed},
    {"Pack", pack},
    {"Unpack", unpack},
    {"com.microsoft.GatherBlockQuantized", gather_block_quantized},
    {"com.microsoft.MatMulNBits", matmul_n_bits},
};

}  // namespace

OperatorTable packing_operators() {
  return kPackingOperators;
}

}  // namespace strop::onnx
