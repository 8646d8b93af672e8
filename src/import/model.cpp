#include "import/model.h"

#include "base/error.h"
#include "import/format.h"
#include "import/onnx/onnx.h"
#include "import/tensorflow/graph_def.h"
#include "import/tflite/tflite.h"
#include "import/uff/uff.h"

namespace strop {

std::unique_ptr<Model> open_model(const Bytes& content, const std::filesystem::path& path,
                                  const std::vector<Bytes>& external) {
  switch (detect_format(content.text())) {
    case Format::onnx:
      return open_onnx(content, path, external);
    case Format::graph_def:
      return open_graph_def(content);
    case Format::uff:
      return open_uff(content);
    case Format::tflite:
      return open_tflite(content);
  }
  fail("the format is unknown");
}

Bytes read_model_file(const std::filesystem::path& path) {
  if (std::error_code error; is_directory(path, error)) {
    with_context(path.string(), [&] { refuse_folder(path); });
  }
  return read_file(path);
}

std::unique_ptr<Model> open_model(const std::filesystem::path& path) {
  const Bytes content = read_model_file(path);
  return with_context(path.string(), [&] { return open_model(content, path); });
}

}  // namespace strop
