#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "import/onnx/proto.h"

namespace strop::onnx {

/// One of ONNX's element types. Those that the graph lacks, such as int4 and float8, are narrow: their
/// elements are held in a wider type, and only conversions accept them.
struct ElementType {
  std::string_view name;
  DType dtype = DType::f32;
  int narrow_bits = 0;
  /// Of a narrow float: the bits of its fraction and its exponent's bias.
  int fraction_bits = 0;
  int exponent_bias = 0;
};

/// Looks up a TensorProto.DataType, and fails on strings and the others that have no place in a graph.
const ElementType& element_type(std::int64_t data_type);

/// As above, and fails on narrow types too.
DType dtype_from(std::int64_t data_type);

/// The bytes of a model's file, and of the files beside it that hold its external data.
class TensorStore {
 public:
  /// Reads the external files, unless `external` has them as `external_files` gives them. Fails on any that
  /// lies outside the folder of `path`.
  TensorStore(Bytes content, const ModelProto& model, const std::filesystem::path& path,
              const std::vector<Bytes>& external);

  /// The tensor refers to the file's bytes, where they are dense, aligned and of one of the graph's types.
  Tensor decode(const TensorProto& tensor) const;

  std::vector<Bytes> external_files() const;

 private:
  Bytes bytes_of(const TensorProto& tensor, const ElementType& type) const;

  Bytes content_;
  std::map<std::string_view, Bytes> external_files_;
};

}  // namespace strop::onnx
