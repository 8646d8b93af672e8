#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "graph/graph.h"
#include "graph/plugins.h"

namespace strop {

/// Which part of a model is wanted, and what is known of its inputs.
struct ImportRequest {
  /// Replaces the declared shapes. A name that is an inner tensor becomes an input.
  std::map<std::string, Dims> shapes;
  /// Inner tensors may be named. Empty means the model's own outputs.
  std::vector<std::string> outputs;
  /// Inputs to treat as constants. They stay among the graph's inputs, unused.
  std::map<std::string, Tensor> values;
  /// A TFLite signature; empty means the first.
  std::string signature;
  /// They get the nodes that Strop does not know.
  Plugins plugins;
};

/// A tensor as the file declares it. Open sizes are symbols.
struct Declaration {
  std::string name;
  DType dtype = DType::f32;
  std::optional<Dims> shape;  ///< empty where even the rank is open
};

struct Interface {
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;  ///< only their names can be trusted
};

/// A parsed model file. Immutable, so it may be lowered many times and from several threads.
class Model {
 public:
  virtual ~Model() = default;

  /// "ONNX", "TFLite", "GraphDef" or "UFF".
  virtual std::string_view format() const = 0;

  /// The format, with what the file says of its version and its producer.
  virtual std::string description() const { return std::string(format()); }

  /// The name under which a tensor that a user names appears in the interface. Where a format has two
  /// spellings, as TensorFlow has "x" and "x:0", both give the same.
  virtual std::string canonical_name(std::string_view name) const { return std::string(name); }

  /// The inputs and outputs that `lower` gives for this request, in the same order. Outputs that the
  /// request names keep its spelling.
  virtual Interface interface(const ImportRequest& request) const = 0;

  /// Throws NeedsShapes or NeedsValues where the request leaves too much open. All unsupported nodes that
  /// the outputs need are listed in one Error.
  virtual Graph lower(const ImportRequest& request) const = 0;

  /// The content of the other files that the model reads, such as ONNX's external data.
  virtual std::vector<Bytes> external_data() const { return {}; }
};

/// As `read_file`, but says what to do with a folder, such as a SavedModel.
Bytes read_model_file(const std::filesystem::path& path);

/// Parses a model, whose format is known from its content. Anything else gets an Error that says what it
/// is. `path` is where the content came from, for external data; it may be empty if there is none, or
/// if `external` has what `external_data` gave when this content was last opened.
std::unique_ptr<Model> open_model(const Bytes& content, const std::filesystem::path& path,
                                  const std::vector<Bytes>& external = {});

std::unique_ptr<Model> open_model(const std::filesystem::path& path);

}  // namespace strop
