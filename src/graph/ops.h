#pragma once

// The operators, as plain data. Each comment gives the inputs, the outputs and the meaning.
//
// Images are channels last: [batch, spatial..., channels]. Axes are in [0, rank), and lists of them are
// sorted. Indices that come from data may be int32 or int64 and may count from the end; one out of range
// is an error. Operators are aggregates, so hashing, comparison and storage need no code for each.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/dim.h"
#include "graph/program.h"

struct strop_operator;

namespace strop {

class Graph;

/// The most axes that a tensor may have.
inline constexpr int kMostAxes = 16;

struct Type {
  DType dtype = DType::f32;
  Dims shape;

  bool operator==(const Type&) const = default;
};

/// How a sliding window moves along one spatial axis: tap k of output o is at input
/// `o * stride + k * dilation - pad_before`. Pads are at least zero.
struct WindowAxis {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Dim pad_before;
  Dim pad_after;

  bool operator==(const WindowAxis&) const = default;
};

using Window = std::vector<WindowAxis>;

namespace op {

// Element-wise -------------------------------------------------------------------------------------------

/// (operands...) -> the function of them, under NumPy's broadcasting.
struct Apply {
  Function function = Function::add;
};

/// (inputs...) -> the program's result. Made by fusion.
struct Elementwise {
  Program program;
};

/// (x) -> x in another type, as `convert` defines it.
struct Cast {
  DType dtype = DType::f32;
};

/// (x) -> the same bits as another type of the same size, which is not boolean.
struct Reinterpret {
  DType dtype = DType::f32;
};

/// (x, scale, zero_point) -> saturate(round(x / scale) + zero_point), in zero_point's type. All broadcast.
struct Quantize {};

/// (q, scale, zero_point) -> (q - zero_point) * scale, in scale's type. All broadcast.
struct Dequantize {};

// Movement -----------------------------------------------------------------------------------------------

/// (x) -> the same elements in the same order.
struct Reshape {
  Dims shape;
};

/// (x) -> x, where output axis i is input axis permutation[i].
struct Transpose {
  Axes permutation;
};

/// (x) -> on every axis, `size` elements from `start`, `step` apart. All lie within x.
struct Slice {
  Dims starts;
  Dims sizes;
  std::vector<std::int64_t> steps;
};

/// (x) -> x broadcast to `shape`.
struct Expand {
  Dims shape;
};

/// (parts...) -> the parts joined along an axis.
struct Concat {
  int axis = 0;
};

/// `reflect` mirrors about the edge element, and `symmetric` repeats it.
enum class PadMode : std::uint8_t { constant, edge, reflect, symmetric, wrap };

/// (x, scalar fill) -> x grown on every axis; a negative amount crops. Only `constant` reads the fill.
struct Pad {
  Dims before;
  Dims after;
  PadMode mode = PadMode::constant;
};

/// (x, indices) -> x with `axis` replaced by the axes of indices.
struct Gather {
  int axis = 0;
};

/// (x, indices) -> in the shape of indices, x with the position along `axis` taken from indices.
struct GatherElements {
  int axis = 0;
};

/// (x, indices) -> the slices of x that the last axis of indices addresses, after shared batch axes.
struct GatherND {
  int batch_axes = 0;
};

enum class Combine : std::uint8_t { replace, add, multiply, minimum, maximum };

/// (x, indices, updates) -> x with updates placed where GatherElements would read.
struct ScatterElements {
  int axis = 0;
  Combine combine = Combine::replace;
};

/// (x, indices, updates) -> x with updates placed where GatherND would read.
struct ScatterND {
  Combine combine = Combine::replace;
};

// Sizes as values, and values as sizes -------------------------------------------------------------------

/// () -> a small integer or boolean tensor whose elements are expressions.
struct FromDims {
  DType dtype = DType::i64;
  Shape shape;
  Dims elements;
};

/// (integers) -> the same integers. Running it gives each of `symbols` its element's value.
struct ToDims {
  Dims symbols;
};

/// () -> the int64 vector 0, 1, ..., count - 1.
struct Iota {
  Dim count;
};

// Reductions ---------------------------------------------------------------------------------------------

/// On booleans, minimum is "all" and maximum is "any".
enum class Reduction : std::uint8_t { sum, mean, product, minimum, maximum };

/// (x) -> x with each of `axes` reduced to size 1.
struct Reduce {
  Reduction reduction = Reduction::sum;
  Axes axes;
};

/// (x) -> the int64 position of the extreme along `axis`, which stays with size 1.
struct ArgExtreme {
  int axis = 0;
  bool largest = true;
  bool last_of_ties = false;
};

/// (x) -> running sums or products along an axis.
struct Cumulate {
  Reduction reduction = Reduction::sum;
  int axis = 0;
  bool exclusive = false;
  bool reverse = false;
};

/// (x) -> (values, int64 positions) of the `count` extremes along an axis, in order; ties keep theirs.
struct TopK {
  int axis = 0;
  Dim count;
  bool largest = true;
};

/// (x) -> softmax along an axis, or its logarithm.
struct Softmax {
  int axis = 0;
  bool logarithm = false;
};

/// (x) -> d / sqrt(mean(d * d) + epsilon) over `axes`, where d is x, less its mean if `center` is set.
struct Normalize {
  Axes axes;
  float epsilon = 0;
  bool center = true;
};

// Products and windows -----------------------------------------------------------------------------------

/// (a [..., M, K], b [..., K, N], or [..., N, K] if transposed) -> [..., M, N]. Leading axes broadcast.
struct MatMul {
  bool transpose_b = false;
};

/// (x, weights [window..., channels / groups, outputs]) -> the cross-correlation, with zero padding.
struct Conv {
  Window window;
  std::int64_t groups = 1;
};

/// (x, weights as for Conv) -> y, where input i adds its tap k to `y[i * stride + k * dilation -
/// pad_before]`. The pads crop the full result, and here a negative one extends it with zeros.
struct ConvTranspose {
  Window window;
  std::int64_t groups = 1;
};

/// `average` divides by the cells that lie inside the input, `padded_average` by the window's size.
enum class Pooling : std::uint8_t { maximum, average, padded_average };

/// (x) -> each channel pooled over the window. Padding never wins a maximum.
struct Pool {
  Pooling pooling = Pooling::maximum;
  Window window;
};

/// (q [..., S, D], k [..., T, D], v [..., T, E], optional mask) -> softmax(q k' * scale + mask) v. Leading
/// axes broadcast, and the mask broadcasts to [..., S, T]. Made by fusion.
struct Attention {
  float scale = 1;
  bool zero_masked_rows = false;  ///< a row whose scores are all minus infinity gives zeros, not NaN
};

/// With p the projected input and h the last hidden state, gates side by side in the order given:
///   lstm: i, f, g, o = p + h R;  c = sigmoid(f) c + sigmoid(i) tanh(g);  h = sigmoid(o) tanh(c)
///   gru:  z, r = sigmoid(p + h R);  n = tanh(p + r (h R + bias));  h = (1 - z) n + z h
///   gru_reset_first: as gru, with n = tanh(p + (r h) R + bias)
enum class Cell : std::uint8_t { lstm, gru, gru_reset_first };

/// (p [T, B, gates * H], R [H, gates * H], h [B, H], lstm's c [B, H] or gru's bias [H])
/// -> (every h [T, B, H], the final h, and for lstm the final c). Other cells are composed with Loop.
struct Recurrent {
  Cell cell = Cell::lstm;
  bool reverse = false;
  float cell_clip = 0;  ///< if positive, lstm clamps each new c to this magnitude
};

// Layers on bytes ----------------------------------------------------------------------------------------
//
// A quantised tensor is plain int8 or uint8 "codes"; its scale is arithmetic in a program. The two products
// take (x, weights, x's zero point, the weights' zero point), and sum (x - zero) * (weight - zero) exactly,
// in an int32 that wraps. A zero point has its tensor's type, and need not be constant. That of x is a
// scalar; that of the weights is a scalar, or a vector with an element for each output channel.
//
// An epilogue gets the sums as float32, and its other inputs may be bytes, which it reads as float32 too.
// `dtype` is the type that the sums, or the epilogue's results, are finally Cast to. A Cast truncates, so
// a program that gives bytes rounds and clamps first. A quantised convolution with a ReLU thus has the
// epilogue "multiply, add, maximum, divide, round, clamp, add", and a `dtype` of uint8.
//
// After the passes, x is never int8.

/// As Conv, where the padding holds x's zero point.
struct IntegerConv {
  Window window;
  std::int64_t groups = 1;
  DType dtype = DType::i32;
};

/// As MatMul. Where only the weights are quantised, x and its zero point are float32, and so are the sums.
struct IntegerMatMul {
  bool transpose_b = false;
  DType dtype = DType::i32;
};

/// (inputs...) -> as Elementwise, on inputs that may be bytes, with its result Cast. Made by fusion.
struct IntegerElementwise {
  Program program;
  DType dtype = DType::f32;
};

// Sampling -----------------------------------------------------------------------------------------------

enum class Interpolation : std::uint8_t { nearest, linear, cubic };
enum class Rounding : std::uint8_t { floor, ceil, half_down, half_up };

/// How an output position maps to an input position; ONNX's Resize defines each.
enum class Coordinates : std::uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  tf_half_pixel_for_nearest,
  align_corners,
  asymmetric,
  crop,
};

struct ResizeAxis {
  Dim size;
  double scale = 0;  ///< 0 means the ratio of the sizes
  double crop_begin = 0;
  double crop_end = 1;
};

/// (x) -> x resampled, with one entry of `axes` for each of its axes.
struct Resize {
  std::vector<ResizeAxis> axes;
  Interpolation interpolation = Interpolation::nearest;
  Coordinates coordinates = Coordinates::half_pixel;
  Rounding rounding = Rounding::half_down;
  float cubic_coefficient = -0.75F;
  bool exclude_outside = false;
  bool antialias = false;
  float extrapolation = 0;  ///< the value outside a crop
};

enum class Border : std::uint8_t { zeros, clamp, reflect };

/// (x, grid [batch, positions..., spatial rank]) -> [batch, positions..., channels]: x sampled at
/// coordinates in [-1, 1], which list the last spatial axis first.
struct GridSample {
  Interpolation interpolation = Interpolation::linear;
  Border border = Border::zeros;
  bool align_corners = false;
};

/// (x, boxes [R, 4] as x1 y1 x2 y2, image of each box [R]) -> [R, height, width, channels], as in ONNX.
struct RoiAlign {
  std::int64_t height = 1;
  std::int64_t width = 1;
  std::int64_t samples = 0;
  float scale = 1;
  bool half_pixel = true;
  bool maximum = false;
};

/// (x, boxes [R, 4] as y1 x1 y2 x2 in [0, 1], image of each box [R]) -> [R, height, width, channels] in
/// float32, as in TensorFlow.
struct CropAndResize {
  std::int64_t height = 1;
  std::int64_t width = 1;
  Interpolation interpolation = Interpolation::linear;
  float extrapolation = 0;
};

// Other mathematics --------------------------------------------------------------------------------------

/// (x [..., length, 2] as real and imaginary parts) -> its Fourier transform; the inverse divides by length.
struct Dft {
  bool inverse = false;
};

/// (x [..., M, M]) -> [...].
struct Determinant {};

/// (key, int64 [2]) -> float32 numbers, standard normal or uniform in [0, 1), that depend only on the key and
/// the stream. The key is state, which every run advances.
struct Random {
  Dims shape;
  bool normal = false;
  std::int64_t stream = 0;
};

// Results whose size depends on data: running the node binds `count`, a symbol of its own ----------------

/// (x) -> int64 [count, rank]: the positions of the elements that are not zero, in order.
struct NonZero {
  Dim count;
};

/// (x) -> (the distinct slices along `axis`, then as int64 vectors: the first position of each, the distinct
/// slice at each position, and the number of each).
struct Unique {
  int axis = 0;
  bool sorted = true;
  Dim count;
};

/// (boxes [B, R, 4] as opposite corners, scores [B, classes, R], and scalars: int64 most for each class,
/// overlap threshold, score threshold) -> int64 [count, 3]: image, class and box of each survivor.
struct NonMaxSuppression {
  Dim count;
};

// Control flow. A size in `results` that is a symbol not yet bound is bound by running the node ----------

/// (scalar condition, captures...) -> the outputs of one branch. Both take all the captures as inputs.
struct If {
  std::shared_ptr<const Graph> then_branch;
  std::shared_ptr<const Graph> else_branch;
  std::vector<Type> results;
};

/// (int64 most trips, scalar condition, carried..., captures...) -> (final carried..., stacked...).
/// The body maps (int64 trip, carried..., captures...) to (condition, carried..., items to stack...).
/// Symbols that only the body's inputs name are bound afresh on each trip.
struct Loop {
  std::shared_ptr<const Graph> body;
  int carried_count = 0;
  std::vector<Type> results;
};

// Plug-ins -----------------------------------------------------------------------------------------------

/// A list of texts or of reals. Integers are among the reals too.
struct CustomAttribute {
  std::string name;
  std::vector<std::int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
};

/// (inputs...) -> what a plug-in's kernel computes, a pure function that no pass knows anything of.
struct Custom {
  std::string plugin;
  std::string name;
  std::vector<CustomAttribute> attributes;
  std::vector<Type> results;  ///< as its shape rule gave them
  /// Not stored, but found again by the names. Null where the plug-in is missing.
  const strop_operator* code = nullptr;
};

}  // namespace op

/// Engine files store the position in this list, so new operators go at the end.
using Op =
    std::variant<op::Apply, op::Elementwise, op::Cast, op::Quantize, op::Dequantize, op::Reshape,
                 op::Transpose, op::Slice, op::Expand, op::Concat, op::Pad, op::Gather, op::GatherElements,
                 op::GatherND, op::ScatterElements, op::ScatterND, op::FromDims, op::ToDims, op::Iota,
                 op::Reduce, op::ArgExtreme, op::Cumulate, op::TopK, op::Softmax, op::Normalize, op::MatMul,
                 op::Conv, op::ConvTranspose, op::Pool, op::Attention, op::Recurrent, op::Resize,
                 op::GridSample, op::RoiAlign, op::CropAndResize, op::Dft, op::Determinant, op::Random,
                 op::NonZero, op::Unique, op::NonMaxSuppression, op::If, op::Loop, op::Reinterpret,
                 op::IntegerConv, op::IntegerMatMul, op::IntegerElementwise, op::Custom>;

/// Whether the operator is one of these.
template <class... Ops>
bool holds_any(const Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

/// Whether the type is int8 or uint8.
inline bool is_byte(DType dtype) {
  return dtype == DType::i8 || dtype == DType::u8;
}

inline bool is_integer_product(const Op& op) {
  return holds_any<op::IntegerConv, op::IntegerMatMul>(op);
}

/// An integer product with another `dtype`.
Op with_dtype(Op product, DType dtype);

/// Such as "Conv"; for Apply and Custom, the function's name.
std::string_view name_of(const Op& op);

/// The operator with all its attributes as text. Equal operators, and only those, give equal text.
std::string to_string(const Op& op);

/// The operator with the bound symbols in its attributes replaced. Subgraphs are left as they are.
Op substitute(const Op& op, const Bindings& bindings);

/// Every symbol in the operator's attributes, each once. Subgraphs are left out.
std::vector<SymbolId> symbols_in(const Op& op);

/// The symbols that running the operator binds.
std::vector<SymbolId> symbols_bound_by(const Op& op);

/// An If's branches or a Loop's body; nothing for other operators.
std::vector<const Graph*> subgraphs_of(const Op& op);

/// Such as "float32[batch x 3]".
std::string to_string(const Type& type);

/// As `to_string`, for people: symbols go by their names alone, and subgraphs are left out.
std::string describe(const Op& op);

/// Whether the operator runs a subgraph or binds a symbol, so that no fixed plan can hold it.
bool is_dynamic(const Op& op);

}  // namespace strop
