#include "calibrate/samples.h"

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "calibrate/array_samples.h"
#include "media/folder.h"
#include "media/npy.h"
#include "media/npz.h"
#include "media/preprocessor.h"

namespace strop {
namespace {

using Paths = std::vector<std::filesystem::path>;

bool is_named_as_arrays(const std::filesystem::path& path) {
  const std::string extension = to_lower(path.extension());
  return extension == ".npy" || extension == ".npz";
}

SampleStream picture_stream(Paths paths, const TensorInfo& input, const Metadata& metadata) {
  return [paths = std::move(paths), preprocessor = Preprocessor(input, parse_recipe(metadata)),
          next = std::size_t{0}]() mutable -> std::optional<Sample> {
    std::vector<Tensor> fitted;
    while (next < paths.size() && std::ssize(fitted) < preprocessor.batch()) {
      fitted.push_back(preprocessor.fit(preprocessor.read(paths[next++])));
    }
    return fitted.empty() ? std::nullopt : std::optional(Sample{preprocessor.gather(fitted)});
  };
}

Tensor array_for(const TensorInfo& input, const Npz& archive, bool is_only_input) {
  const std::vector<std::string> names = archive.names();
  std::string listed;
  for (const std::string& name : names) {
    // TensorFlow spells a tensor either way.
    if (name == input.name || name == input.name + ":0" || name + ":0" == input.name ||
        (is_only_input && names.size() == 1)) {
      return archive.array(name);
    }
    listed += fmt::format("{}'{}'", listed.empty() ? "" : ", ", name);
  }
  fail("it has no array for input '{}', only {}", input.name, listed);
}

std::vector<Tensor> arrays_in(const Bytes& file, std::span<const TensorInfo> inputs) {
  if (!is_npz(file.text())) {
    require(is_npy(file.text()), "it is not a picture, a .npy file or a .npz file");
    require(inputs.size() == 1, "the model has {} inputs; save them under their names with numpy.savez",
            inputs.size());
    return {parse_npy(file)};
  }
  const Npz archive(file);
  std::vector<Tensor> arrays;
  for (const TensorInfo& input : inputs) {
    arrays.push_back(array_for(input, archive, inputs.size() == 1));
  }
  return arrays;
}

SampleStream array_stream(Paths paths, std::vector<TensorInfo> inputs) {
  return [paths = std::move(paths), inputs = std::move(inputs), next = std::size_t{0},
          current = SampleStream()]() mutable {
    std::optional<Sample> sample = current ? current() : std::nullopt;
    while (!sample && next < paths.size()) {
      current = nullptr;  // One file at a time is in memory.
      const Bytes file = read_file(paths[next]);
      current =
          with_context(paths[next++].string(), [&] { return samples_in(arrays_in(file, inputs), inputs); });
      sample = current();
    }
    return sample;
  };
}

}  // namespace

SampleStream open_samples(const std::filesystem::path& path, std::span<const TensorInfo> inputs,
                          const Metadata& metadata) {
  Paths pictures;
  Paths arrays;
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    pictures = files_below(path, is_named_as_picture);
    arrays = files_below(path, is_named_as_arrays);
    require(!pictures.empty() || !arrays.empty(), "there are no pictures, .npy files or .npz files in {}",
            path.string());
  } else {
    require(std::filesystem::exists(path, ignored), "there is no file or folder {}", path.string());
    (is_named_as_picture(path) ? pictures : arrays).push_back(path);
  }
  // The fewer kind are strays, such as the labels beside pictures, or a plot beside arrays.
  const bool takes_pictures = inputs.size() == 1 && picture_layout(inputs[0]);
  if (!arrays.empty() && (!takes_pictures || arrays.size() >= pictures.size())) {
    return array_stream(std::move(arrays), {inputs.begin(), inputs.end()});
  }
  require(inputs.size() == 1, "{} has pictures, but the model has {} inputs; save samples with numpy.savez",
          path.string(), inputs.size());
  return picture_stream(std::move(pictures), inputs[0], metadata);
}

}  // namespace strop
