#include "cli/inputs.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <random>

#include "base/convert.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/console.h"
#include "engine/network.h"
#include "measure/made_up.h"
#include "media/folder.h"
#include "media/npy.h"
#include "media/preprocessor.h"
#include "media/values.h"
#include "report/table.h"

namespace strop::cli {
namespace {

/// Files that people give as inputs, which Strop cannot read and which must not pass for raw bytes.
struct ForeignKind {
  std::string_view extensions;  ///< with spaces between
  std::string_view remedy;

  bool includes(const std::filesystem::path& path) const {
    return std::ranges::count(split(extensions, ' '), to_lower(path.extension())) > 0;
  }
};

constexpr ForeignKind kForeignPictures = {".heic .heif .avif .webp .jxl .dng .tif .tiff .bmp .gif",
                                          "convert such pictures to JPEG or PNG"};
constexpr auto kForeignKinds = std::to_array<ForeignKind>({
    kForeignPictures,
    {".m4a .aac .wma .amr .mp4 .mov .webm", "convert its sound to WAV or FLAC"},
    {".npz .csv .tsv .txt .json .pb .pt .pth .pkl .safetensors .h5 .mat .gz .zip",
     "save each input's array with numpy.save, or name it .raw if it holds the bare elements"},
});

Tensor normal_noise(const TensorInfo& input, std::optional<std::uint64_t> seed) {
  require(is_float(input.dtype), "input '{}' is {}, and noise is for floats", input.name,
          name_of(input.dtype));
  const Tensor noise(DType::f32, made_up_input(input).shape());
  std::mt19937_64 generator(seed.value_or(std::random_device()()));
  std::normal_distribution<float> normal;
  for (float& value : noise.values<float>()) {
    value = normal(generator);
  }
  return convert(noise, input.dtype);
}

/// Nothing if the text can only be a file's name.
std::optional<Tensor> spelled_out(const std::string& text, const TensorInfo& input, const Options& options) {
  if (std::error_code ignored; std::filesystem::exists(text, ignored)) {
    return std::nullopt;
  }
  if (text == "zeros") {
    return Tensor::zeros(input.dtype, made_up_input(input).shape());
  }
  return text == "noise" ? normal_noise(input, options.seed) : from_numbers(text, input);
}

Tensor read_input_file(const std::filesystem::path& path, const TensorInfo& input, const Metadata& metadata) {
  const Bytes file = map_file(path);
  // Raw bytes may start as anything does.
  const bool named_as_raw = path.extension() == ".raw" || path.extension() == ".bin";
  if (!named_as_raw && (is_npy(file.text()) || path.extension() == ".npy")) {
    return read_npy(path);
  }
  if (!named_as_raw && (is_picture(file.text()) || is_named_as_picture(path))) {
    const Preprocessor preprocessor(input, parse_recipe(metadata));
    tell(fmt::format("Preprocessing of {}: {}", input.name, to_string(preprocessor.recipe())));
    return preprocessor.prepare(preprocessor.read(path));
  }
  for (const ForeignKind& kind : kForeignKinds) {
    require(!kind.includes(path), "{}: Strop reads no {} files as inputs; {}", path.string(),
            path.extension().string(), kind.remedy);
  }
  const Bytes bytes = read_file(path);
  const std::string_view why =
      named_as_raw ? "" : " is taken for raw bytes, being no .npy, picture or sound file";
  return with_context(path.string().append(why), [&] { return from_raw_bytes(bytes, input); });
}

}  // namespace

WindowReader RecordedInput::open(const Arguments& arguments, const Engine& engine) const {
  const auto entry = engine.metadata().find(kSampleRateEntry);
  const int rate = entry == engine.metadata().end() ? 0 : number_in<int>(entry->second).value_or(0);
  return {path, engine.inputs()[index], rate, arguments.convert_sound};
}

Inputs gather_inputs(const Arguments& arguments, const Engine& engine) {
  const Ports& ports = engine.network().ports();
  Inputs inputs;
  std::vector<std::optional<Tensor>> given(ports.inputs.size());
  for (const std::string& text : arguments.inputs) {
    const InputFile file = parse_input(text);
    if (file.name.empty() && given.size() != 1) {
      ports.refuse(fmt::format("say which input {} is, with --input NAME=FILE", file.path));
    }
    const std::size_t index = file.name.empty() ? 0 : ports.input_index(file.name);
    const TensorInfo& input = ports.inputs[index];
    if (given[index]) {
      throw UsageError(fmt::format("input '{}' is given twice", input.name));
    }
    if (is_named_as_sound(file.path)) {
      require(!inputs.recording, "only one input may come from a sound file");
      inputs.recording = {index, file.path};
      given[index] = inputs.recording->open(arguments, engine).next().samples;
    } else if (given[index] = spelled_out(file.path, input, arguments.options); !given[index]) {
      given[index] = read_input_file(file.path, input, engine.metadata());
    }
  }
  for (std::size_t index = 0; index < given.size(); ++index) {
    if (!given[index]) {
      inputs.made_up += (inputs.made_up.empty() ? "" : ", ") + printable(ports.inputs[index].name);
    }
  }
  inputs.tensors = made_up_inputs(engine, std::move(given));
  return inputs;
}

std::vector<std::filesystem::path> gather_pictures(std::span<const std::filesystem::path> places) {
  const auto is_foreign = [](const std::filesystem::path& path) { return kForeignPictures.includes(path); };
  for (const std::filesystem::path& place : places) {
    if (std::error_code ignored; !std::filesystem::is_directory(place, ignored)) {
      continue;
    }
    if (const std::vector<std::filesystem::path> foreign = files_below(place, is_foreign); !foreign.empty()) {
      warn(fmt::format("leaving out {} in a format that Strop does not read, such as {}; {}",
                       counted(std::ssize(foreign), "picture"), foreign.front().string(),
                       kForeignPictures.remedy));
    }
  }
  return find_pictures(places);
}

}  // namespace strop::cli
