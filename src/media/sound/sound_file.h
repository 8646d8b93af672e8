#pragma once

// Sound files, a piece at a time. Samples are floats from -1 to 1, with the channels of a frame side by side.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

namespace strop {

struct SoundFormat {
  int rate = 0;  ///< frames a second
  int channels = 0;

  bool operator==(const SoundFormat&) const = default;
};

/// Whether a file has the extension of a sound format.
bool is_named_as_sound(const std::filesystem::path& path);

/// Reads whatever libsndfile does, such as WAV, FLAC, Ogg and MP3.
class SoundReader {
 public:
  explicit SoundReader(const std::filesystem::path& path);
  ~SoundReader();

  /// Of what `read` gives.
  SoundFormat format() const;

  /// How many frames there will be, if the file's header is right.
  std::int64_t frames() const;

  /// Before any reading. Channels are averaged into one, or one is repeated; no other change of them is made.
  void convert_to(SoundFormat format);

  /// Fills `samples` unless the recording ends first, and returns the number of frames.
  std::int64_t read(std::span<float> samples);

 private:
  friend class WavWriter;
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

/// Writes beside its path until `finish`, so that a failure leaves no part of a recording there.
class WavWriter {
 public:
  /// Takes the rate of `source`, and its sample type if that is deeper than 16-bit PCM. PCM is clipped.
  WavWriter(const std::filesystem::path& path, const SoundReader& source, int channels);
  ~WavWriter();

  void write(std::span<const float> samples);
  void finish();

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace strop
