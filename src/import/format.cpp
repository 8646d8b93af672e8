#include "import/format.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>
#include <protozero/varint.hpp>
#include <string>

#include "base/error.h"

namespace strop {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::string_view kFreeze =
    "freeze it with tensorflow.python.framework.convert_to_constants.convert_variables_to_constants_v2, or "
    "convert it with tf.lite.TFLiteConverter.from_saved_model";
constexpr std::string_view kExportTorch = "load it in PyTorch and export it with torch.onnx.export";
constexpr std::string_view kExportKeras =
    "load it in Keras and export it to ONNX or TFLite with model.export";
constexpr std::string_view kUnpack = "unpack it and load the model inside";
constexpr std::string_view kUseSource = "load the ONNX, TFLite, GraphDef or UFF file that it was made from";
constexpr std::string_view kConvertCaffe = "Caffe is not supported, so convert it to ONNX";
constexpr std::string_view kExportWhole = "export the whole model to ONNX from the framework that defines it";
constexpr std::string_view kIsInput = "give the model first, and this as an input";

/// How to know a kind of file: the bytes at an offset, and perhaps others near its start.
struct Signature {
  std::size_t offset;
  std::string_view magic;
  std::string_view nearby;
  std::string_view kind;
  std::string_view remedy;
};

constexpr Signature kBinarySignatures[] = {
    {0, "PK\3\4", "data.pkl", "a PyTorch checkpoint", kExportTorch},
    {0, "PK\3\4", "/data/", "a PyTorch checkpoint", kExportTorch},
    {0, "PK\3\4", "/code/", "a PyTorch checkpoint", kExportTorch},
    {0, "PK\3\4", "keras_version", "a Keras model", kExportKeras},
    {0, "PK\3\4", ".npy", "a NumPy archive, not a model", kIsInput},
    {0, "PK\3\4", "", "a ZIP archive", kUnpack},
    {0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", "", "a PyTorch checkpoint", kExportTorch},
    {0, "\x80\x02", "", "a Python pickle", kExportWhole},
    {0, "\x80\x03", "", "a Python pickle", kExportWhole},
    {0, "\x80\x04", "", "a Python pickle", kExportWhole},
    {0, "\x80\x05", "", "a Python pickle", kExportWhole},
    {0, "\x89HDF\r\n", "", "an HDF5 file, such as a Keras model", kExportKeras},
    {0, "ptrt", "", "a TensorRT engine", kUseSource},
    {0, "ftrt", "", "a TensorRT engine", kUseSource},
    {4, "{\"", "}ftrt", "a TensorRT engine", kUseSource},
    {4, "{\"", "}ptrt", "a TensorRT engine", kUseSource},
    {4, "ORTM", "", "a model in ONNX Runtime's own format", kUseSource},
    {4, "\0\0\0\0{\""sv, "", "a safetensors file, which holds weights but no graph", kExportWhole},
    {0, "GGUF", "", "a GGUF file, which holds weights but no graph", kExportWhole},
    {0, "\x1f\x8b", "", "a gzip archive", kUnpack},
    {0, "BZh", "", "a bzip2 archive", kUnpack},
    {0,
     "\xfd"
     "7zXZ",
     "", "an xz archive", kUnpack},
    {0, "\x28\xb5\x2f\xfd", "", "a Zstandard archive", kUnpack},
    {0, "7z\xbc\xaf", "", "a 7-Zip archive", kUnpack},
    {257, "ustar\0"sv, "", "a tar archive", kUnpack},
    {257, "ustar  ", "", "a tar archive", kUnpack},
    {0, "\x93NUMPY", "", "a NumPy array, not a model", kIsInput},
    {0, "\x89PNG", "", "a picture, not a model", kIsInput},
    {0, "\xff\xd8\xff", "", "a picture, not a model", kIsInput},
};

constexpr std::string_view kDownloadRaw = "download the raw file, not the page that shows it";
constexpr std::string_view kSaveBinary = "save the model in binary form";

/// In lower case, after any leading space.
constexpr Signature kTextSignatures[] = {
    {0, "version https://git-lfs", "", "a Git LFS pointer, not the model",
     "run `git lfs pull` to fetch the model"},
    {0, "<!doctype html", "", "an HTML page", kDownloadRaw},
    {0, "<", "<html", "an HTML page", kDownloadRaw},
    {0, "<", "<net ", "an OpenVINO model", kUseSource},
    {0, "7767517", "", "an ncnn model", kUseSource},
    {0, "{", "", "a JSON file", "load the model that it describes"},
    {0, "", "layer {", "a Caffe model", kConvertCaffe},
    {0, "", "layers {", "a Caffe model", kConvertCaffe},
    {0, "", "ir_version", "an ONNX model written as text", kSaveBinary},
    {0, "", "node {", "a GraphDef written as text", kSaveBinary},
    {0, "", "nodes {", "a UFF model written as text", kSaveBinary},
};

template <std::size_t count>
void refuse_known(std::string_view head, const Signature (&signatures)[count]) {
  for (const Signature& signature : signatures) {
    if (head.substr(std::min(signature.offset, head.size())).starts_with(signature.magic) &&
        head.find(signature.nearby) != std::string_view::npos) {
      fail("this is {}; {}", signature.kind, signature.remedy);
    }
  }
}

void refuse_text(std::string_view head) {
  std::string text;
  for (const unsigned char letter : head.substr(head.starts_with("\xef\xbb\xbf") ? 3 : 0)) {
    const bool is_space = std::isspace(letter) != 0;
    if (std::iscntrl(letter) != 0 && !is_space) {
      return;
    }
    if (!is_space || !text.empty()) {
      text += static_cast<char>(std::tolower(letter));
    }
  }
  refuse_known(text, kTextSignatures);
  fail("this is text, not a model; Strop reads ONNX, TFLite, GraphDef and UFF files");
}

/// The first field of each number in a protocol buffer, as far as it can be read.
class Outline {
 public:
  explicit Outline(std::string_view message) {
    const char* position = message.data();
    const char* const end = position + message.size();
    try {
      while (position != end) {
        const std::uint64_t key = protozero::decode_varint(&position, end);
        const std::uint64_t value = protozero::decode_varint(&position, end);
        const std::uint64_t wire_type = key & 7;
        if (key >> 3 == 0 || (wire_type != kVarint && wire_type != kBytes)) {
          return;  // no format of ours has other fields at its top
        }
        const std::size_t size = wire_type == kBytes ? std::min<std::uint64_t>(value, end - position) : 0;
        fields_.emplace(key, std::string_view(position, size));
        position += size;
      }
    } catch (const protozero::exception&) {
      return;
    }
  }

  bool has_number(std::uint64_t field) const { return fields_.contains(field << 3 | kVarint); }
  bool has_bytes(std::uint64_t field) const { return fields_.contains(field << 3 | kBytes); }

  /// Empty where the field is missing.
  std::string_view bytes(std::uint64_t field) const {
    return has_bytes(field) ? fields_.at(field << 3 | kBytes) : std::string_view();
  }

 private:
  static constexpr std::uint64_t kVarint = 0;
  static constexpr std::uint64_t kBytes = 2;

  std::map<std::uint64_t, std::string_view> fields_;
};

/// Whether a GraphDef's first node is there: a name, and an operation that is a word.
bool has_tensorflow_node(const Outline& graph) {
  const Outline node(graph.bytes(1));
  const std::string_view operation = node.bytes(2);
  const auto is_printable = [](unsigned char letter) { return std::isgraph(letter) != 0; };
  return node.has_bytes(1) && !operation.empty() && std::ranges::all_of(operation, is_printable);
}

std::optional<Format> detect_protobuf(std::string_view content) {
  const Outline top(content);
  const Outline second(top.bytes(2));
  if (top.has_number(1) && top.has_number(2)) {
    return Format::uff;
  }
  if (top.has_bytes(7) && (top.has_number(1) || top.has_bytes(8))) {
    return Format::onnx;
  }
  if (has_tensorflow_node(top)) {
    return Format::graph_def;
  }
  if (top.has_number(1) && has_tensorflow_node(Outline(second.bytes(2)))) {
    fail("this is a TensorFlow SavedModel, whose weights are in other files; {}", kFreeze);
  }
  if (has_tensorflow_node(second)) {
    fail(
        "this is a TensorFlow MetaGraph, whose weights are in a checkpoint; restore it, and freeze it with "
        "tf.compat.v1.graph_util.convert_variables_to_constants");
  }
  if (Outline(top.bytes(100)).has_bytes(1) || (second.has_bytes(4) && second.has_number(5))) {
    fail("this is a Caffe model; {}", kConvertCaffe);
  }
  if (top.has_number(1) && second.has_bytes(1) && second.has_bytes(10)) {
    fail("this is a Core ML model; {}", kUseSource);
  }
  return std::nullopt;
}

}  // namespace

Format detect_format(std::string_view content) {
  constexpr std::size_t kHeadSize = 1 << 14;
  require(!content.empty(), "the file is empty; its download or export may have failed");
  if (content.substr(std::min<std::size_t>(4, content.size())).starts_with("TFL3")) {
    return Format::tflite;
  }
  const std::string_view head = content.substr(0, kHeadSize);
  refuse_known(head, kBinarySignatures);
  refuse_text(head);
  if (const std::optional<Format> format = detect_protobuf(content)) {
    return *format;
  }
  fail("this is not an ONNX, TFLite, GraphDef or UFF model, or is only the first few bytes of one");
}

void refuse_folder(const std::filesystem::path& folder) {
  std::error_code error;
  require(!exists(folder / "saved_model.pb", error), "this is a TensorFlow SavedModel folder; {}", kFreeze);
  fail("this is a folder; name the model file inside it");
}

}  // namespace strop
