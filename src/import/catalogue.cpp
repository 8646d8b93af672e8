#include "import/catalogue.h"

#include <fmt/core.h>

#include <vector>

#include "import/onnx/onnx.h"
#include "import/tensorflow/graph_def.h"
#include "import/tflite/tflite.h"
#include "import/uff/uff.h"

namespace strop {
namespace {

std::string catalogue_section(std::string_view format, std::string_view remark,
                              const std::vector<std::string>& names) {
  constexpr std::size_t kWidth = 110;
  std::string text = fmt::format("\n## {}\n\n{} operators. {}\n\n", format, names.size(), remark);
  std::size_t column = 0;
  for (const std::string& name : names) {
    const std::string word = fmt::format("`{}`", name);
    if (column > 0) {
      const bool fits = column + 1 + word.size() <= kWidth;
      text += fits ? ' ' : '\n';
      column = fits ? column + 1 : 0;
    }
    text += word;
    column += word.size();
  }
  return text + "\n";
}

}  // namespace

std::string operator_catalogue() {
  return "# Supported operators\n\n`strop operators` prints this page from the importers' tables.\n" +
         catalogue_section("ONNX", "Those outside the standard domain have theirs in front.",
                           onnx_operators()) +
         catalogue_section("TFLite", "Flex operators are GraphDef's.", tflite_operators()) +
         catalogue_section("GraphDef", "Assertions and other control inputs are skipped.",
                           graph_def_operators()) +
         catalogue_section("UFF", "Those that start with an underscore are GraphDef's.", uff_operators());
}

}  // namespace strop
