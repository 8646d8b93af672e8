#include "pictures.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "base/error.h"
#include "calls.h"
#include "classify/classifier.h"
#include "engine/network.h"
#include "media/labels.h"

namespace strop::python {
namespace {

/// Calls `use` on the picture, without the GIL.
template <class Use>
auto with_picture(nb::handle object, const Preprocessor& reader, Use use) {
  if (std::filesystem::path path; nb::try_cast(object, path)) {
    const nb::gil_scoped_release release;
    return use(reader.read(path));
  }
  // As an array, a Pillow image of another mode would pass for grey or RGB.
  const bool is_pillow = nb::hasattr(object, "getbands");
  const nb::object array = to_dense_array(is_pillow ? object.attr("convert")("RGB") : object, DType::u8);
  const std::optional<Tensor> pixels = borrow_tensor(array);
  require(pixels.has_value(), "a picture is a path or an array of uint8, not {}",
          nb::inst_name(object).c_str());
  const nb::gil_scoped_release release;
  return use(picture_of(*pixels));
}

const TensorInfo& picture_input(const Ports& ports, const std::optional<std::string>& name) {
  if (name) {
    return ports.inputs[ports.input_index(*name)];
  }
  const auto found = std::ranges::find_if(
      ports.inputs, [](const TensorInfo& input) { return picture_layout(input).has_value(); });
  if (found == ports.inputs.end()) {
    ports.refuse("no input takes a picture");
  }
  return *found;
}

}  // namespace

void bind_metadata(nb::module_& module) {
  module.def("expand_recipe", expand_recipe);
  module.def("read_labels", read_labels);
  module.def("labels_as_metadata", [](const std::vector<std::string>& labels) {
    Metadata metadata;
    store_labels(labels, metadata);
    return metadata;
  });
}

nb::object preprocess(const Engine& engine, nb::handle picture, const std::optional<std::string>& input) {
  const Preprocessor preprocessor(picture_input(engine.network().ports(), input),
                                  parse_recipe(engine.metadata()));
  return to_array(with_picture(picture, preprocessor,
                               [&](const Picture& pixels) { return preprocessor.prepare(pixels); }));
}

nb::list classify(const Engine& engine, nb::handle picture, std::int64_t top_k, double threshold) {
  const Classifier classifier(engine);
  const auto rank = [&](const Picture& pixels) { return classifier.classify(pixels, {top_k, threshold}); };
  nb::list predictions;
  for (const Prediction& prediction : with_picture(picture, classifier.preprocessor(), rank)) {
    nb::dict entry;
    entry["class"] = prediction.index;
    entry["label"] = prediction.label.empty() ? nb::none() : nb::object(to_str(prediction.label));
    entry["probability"] = prediction.probability;
    predictions.append(entry);
  }
  return predictions;
}

}  // namespace strop::python
