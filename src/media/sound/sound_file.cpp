#include "media/sound/sound_file.h"

#include <samplerate.h>
#include <sndfile.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <string_view>
#include <vector>

#include "base/draft_file.h"
#include "base/error.h"
#include "base/text.h"

namespace strop {
namespace {

using SoundHandle = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

/// The frames that are read from a file at once.
constexpr std::int64_t kPieceFrames = 4096;

int wav_format(int source_format, std::int64_t samples) {
  constexpr std::array<int, 4> kDeepTypes = {SF_FORMAT_PCM_24, SF_FORMAT_PCM_32, SF_FORMAT_FLOAT,
                                             SF_FORMAT_DOUBLE};
  const int source_type = source_format & SF_FORMAT_SUBMASK;
  const int type = std::ranges::count(kDeepTypes, source_type) > 0 ? source_type : SF_FORMAT_PCM_16;
  // A WAV file counts its bytes in 32 bits. RF64 is its extension, which fewer programs read.
  const std::int64_t most_samples = 4'000'000'000 / (type == SF_FORMAT_PCM_16 ? 2 : 8);
  return type | (samples < most_samples ? SF_FORMAT_WAV : SF_FORMAT_RF64);
}

}  // namespace

bool is_named_as_sound(const std::filesystem::path& path) {
  constexpr std::array<std::string_view, 10> kExtensions = {".wav", ".flac", ".ogg", ".opus", ".mp3",
                                                            ".aif", ".aiff", ".au",  ".caf",  ".w64"};
  return std::ranges::count(kExtensions, to_lower(path.extension())) > 0;
}

struct SoundReader::Impl {
  double ratio() const { return static_cast<double>(format.rate) / stored.samplerate; }
  std::int64_t converted(std::int64_t frames) const {
    return std::llround(static_cast<double>(frames) * ratio());
  }

  /// At the file's rate, with the channels of `format`.
  std::int64_t read_stored(std::span<float> samples) {
    const std::int64_t wanted = std::ssize(samples) / format.channels;
    const bool mixes = format.channels != stored.channels;
    unmixed.resize(mixes ? wanted * stored.channels : 0);
    const std::int64_t count = sf_readf_float(file.get(), mixes ? unmixed.data() : samples.data(), wanted);
    require(sf_error(file.get()) == 0, "cannot read {}: {}", name, sf_strerror(file.get()));
    for (std::int64_t frame = 0; mixes && frame < count; ++frame) {
      const float* const first = &unmixed[frame * stored.channels];
      const float mean = std::accumulate(first, first + stored.channels, 0.0F) / stored.channels;
      std::fill_n(&samples[frame * format.channels], format.channels, mean);
    }
    frames_taken += count;
    return count;
  }

  /// Silence follows the recording, so that the filter runs out; what lies past its duration is dropped.
  std::int64_t read_resampled(std::span<float> samples) {
    const std::int64_t wanted = std::ssize(samples) / format.channels;
    for (std::int64_t done = 0; done < wanted; done += flow.output_frames_gen) {
      if (flow.input_frames == 0) {
        piece.assign(kPieceFrames * format.channels, 0);
        read_stored(piece);
        flow = {.data_in = piece.data(), .input_frames = kPieceFrames, .src_ratio = ratio()};
      }
      flow.data_out = &samples[done * format.channels];
      flow.output_frames = wanted - done;
      const int error = src_process(resampler.get(), &flow);
      require(error == 0, "cannot resample {}: {}", name, src_strerror(error));
      flow.data_in += flow.input_frames_used * format.channels;
      flow.input_frames -= flow.input_frames_used;
    }
    const std::int64_t count = std::min(wanted, converted(frames_taken) - frames_given);
    frames_given += count;
    return count;
  }

  std::string name;
  SF_INFO stored = {};
  SoundHandle file = {nullptr, sf_close};
  SoundFormat format;
  std::vector<float> unmixed;
  std::int64_t frames_taken = 0;

  std::unique_ptr<SRC_STATE, SRC_STATE* (*)(SRC_STATE*)> resampler = {nullptr, src_delete};
  SRC_DATA flow = {};
  std::vector<float> piece;
  std::int64_t frames_given = 0;
};

SoundReader::SoundReader(const std::filesystem::path& path) : impl_(std::make_unique<Impl>()) {
  impl_->name = path;
  impl_->file.reset(sf_open(path.c_str(), SFM_READ, &impl_->stored));
  require(impl_->file != nullptr, "cannot read {} as sound: {}", impl_->name, sf_strerror(nullptr));
  impl_->format = {impl_->stored.samplerate, impl_->stored.channels};
}

SoundReader::~SoundReader() = default;

SoundFormat SoundReader::format() const {
  return impl_->format;
}

std::int64_t SoundReader::frames() const {
  return impl_->converted(impl_->stored.frames);
}

void SoundReader::convert_to(SoundFormat format) {
  const int channels = impl_->stored.channels;
  require(channels == format.channels || channels == 1 || format.channels == 1,
          "{}: there is no one way to make {} channels of its {}", impl_->name, format.channels, channels);
  impl_->format = format;
  if (format.rate != impl_->stored.samplerate) {
    int error = 0;
    impl_->resampler.reset(src_new(SRC_SINC_BEST_QUALITY, format.channels, &error));
    require(error == 0, "cannot resample {}: {}", impl_->name, src_strerror(error));
  }
}

std::int64_t SoundReader::read(std::span<float> samples) {
  return impl_->resampler ? impl_->read_resampled(samples) : impl_->read_stored(samples);
}

struct WavWriter::Impl {
  explicit Impl(const std::filesystem::path& path) : draft(path), name(path) {}

  DraftFile draft;
  std::string name;
  SoundHandle file = {nullptr, sf_close};
};

WavWriter::WavWriter(const std::filesystem::path& path, const SoundReader& source, int channels)
    : impl_(std::make_unique<Impl>(path)) {
  SF_INFO info = {.samplerate = source.format().rate,
                  .channels = channels,
                  .format = wav_format(source.impl_->stored.format, source.frames() * channels)};
  impl_->file.reset(sf_open(impl_->draft.path().c_str(), SFM_WRITE, &info));
  require(impl_->file != nullptr, "cannot write {}: {}", impl_->name, sf_strerror(nullptr));
  sf_command(impl_->file.get(), SFC_SET_CLIPPING, nullptr, SF_TRUE);
}

WavWriter::~WavWriter() = default;

void WavWriter::write(std::span<const float> samples) {
  const sf_count_t written = sf_write_float(impl_->file.get(), samples.data(), std::ssize(samples));
  require(written == std::ssize(samples), "cannot write {}: {}", impl_->name, sf_strerror(impl_->file.get()));
}

void WavWriter::finish() {
  const int error = sf_close(impl_->file.release());
  require(error == 0, "cannot write {}: {}", impl_->name, sf_error_number(error));
  impl_->draft.publish();
}

}  // namespace strop
