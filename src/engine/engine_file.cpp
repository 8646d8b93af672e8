#include "engine/engine_file.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "engine/manifest.h"
#include "engine/spare_weights.h"
#include "graph/codec.h"
#include "graph/serialize.h"

namespace strop {
namespace {

/// Numbers blobs, each once however often it comes. The first place is kept for the manifest.
class BlobList {
 public:
  BlobIndex add(std::span<const std::byte> bytes) {
    const auto [found, is_new] = indices_.try_emplace({bytes.data(), bytes.size()}, blobs_.size());
    if (is_new) {
      blobs_.push_back(bytes);
    }
    return found->second;
  }

  std::vector<std::span<const std::byte>> after(std::span<const std::byte> manifest) const {
    std::vector<std::span<const std::byte>> all = blobs_;
    all.front() = manifest;
    return all;
  }

 private:
  std::vector<std::span<const std::byte>> blobs_ = {{}};
  std::map<std::pair<const std::byte*, std::size_t>, BlobIndex> indices_;
};

struct FirstBlob {
  Manifest manifest;
  PrecisionRecord precision;
};

FirstBlob read_first_blob(const Container& file) {
  file.check(0);
  return with_context("the engine file's manifest cannot be read", [&] {
    PlainDecoder reader(file.blob(0).span);
    auto manifest = reader.next<Manifest>();
    const auto precision = file.format() >= 2 ? reader.next<PrecisionRecord>() : PrecisionRecord();
    reader.require_end();
    require(manifest.graph || manifest.source, "it has neither a graph nor a model");
    for (const auto* ports : {&manifest.ports.inputs, &manifest.ports.outputs}) {
      for (const TensorInfo& port : *ports) {
        require(port.size_names.size() == port.shape.value_or(Shape()).size(), "a port has two ranks");
      }
    }
    return FirstBlob{std::move(manifest), precision};
  });
}

/// Checks the blobs at its first call.
std::function<void()> check_when_needed(const std::shared_ptr<const Container>& file,
                                        std::vector<BlobIndex> blobs) {
  struct Unchecked {
    std::vector<BlobIndex> blobs;
    std::mutex mutex;
  };
  const auto unchecked = std::make_shared<Unchecked>();
  unchecked->blobs = std::move(blobs);
  return [file, unchecked] {
    const std::lock_guard lock(unchecked->mutex);
    for (; !unchecked->blobs.empty(); unchecked->blobs.pop_back()) {
      file->check(unchecked->blobs.back());
    }
  };
}

}  // namespace

void write_engine_file(const std::filesystem::path& path, const Blueprint& blueprint,
                       std::size_t most_bytes) {
  require(!blueprint.is_only_for_timing,
          "an int8 engine with made-up ranges is only for timing, and cannot be saved; give samples or a "
          "calibration");
  // Damage must not get a fresh checksum.
  blueprint.check_unread();

  Manifest manifest = {blueprint.origin, blueprint.target, blueprint.ports, blueprint.metadata};
  BlobList blobs;
  manifest.plan.tactics = blueprint.store.tactics;
  for (const auto& [key, packed] : blueprint.store.packed) {
    manifest.plan.packed[key] = blobs.add(packed.span);
  }

  std::string graph_bytes;
  if (blueprint.graph) {
    const std::set<const std::byte*> spare = spare_weights(*blueprint.graph, blueprint.store);
    graph_bytes = serialize(*blueprint.graph, [&](const Tensor& tensor) {
      const BlobIndex index = blobs.add({tensor.data(), tensor.byte_size()});
      if (spare.contains(tensor.data())) {
        manifest.plan.spare.push_back(index);
      }
      return index;
    });
    manifest.graph = blobs.add(std::as_bytes(std::span(graph_bytes)));
  }

  if (const std::optional<Source>& source = blueprint.source) {
    manifest.source = {.content = blobs.add(source->content.span), .excerpt = source->excerpt};
    for (const Bytes& file : source->external_data) {
      manifest.source->external_data.push_back(blobs.add(file.span));
    }
  }

  PlainEncoder writer;
  writer.write_all(manifest, blueprint.precision);
  const std::string manifest_bytes = writer.take_bytes();
  write_container(path, blobs.after(std::as_bytes(std::span(manifest_bytes))), most_bytes);
}

Blueprint read_engine_file(const std::filesystem::path& path, const Target& here) {
  const auto file = std::make_shared<const Container>(path);
  FirstBlob first = read_first_blob(*file);
  Manifest& manifest = first.manifest;
  Blueprint blueprint = {manifest.origin, manifest.target, manifest.ports, manifest.metadata};
  blueprint.precision = std::move(first.precision);

  if (manifest.target.device != here.device || manifest.target.build != here.build) {
    manifest.plan = {};
  }
  std::vector<BlobIndex> unread = manifest.plan.spare;
  if (const std::optional<StoredSource>& stored = manifest.source) {
    const auto unchecked = [&](BlobIndex index) { return file->blob(unread.emplace_back(index)); };
    blueprint.source = {.content = unchecked(stored->content), .excerpt = stored->excerpt};
    std::ranges::transform(stored->external_data, std::back_inserter(blueprint.source->external_data),
                           unchecked);
  }
  blueprint.check_unread = check_when_needed(file, std::move(unread));

  std::set<BlobIndex> settled(manifest.plan.spare.begin(), manifest.plan.spare.end());
  const auto fetch = [&](BlobIndex index) {
    if (settled.insert(index).second) {
      file->check(index);
    }
    return file->blob(index);
  };

  blueprint.store.tactics = std::move(manifest.plan.tactics);
  for (const auto& [key, index] : manifest.plan.packed) {
    blueprint.store.packed[key] = fetch(index);
  }
  if (manifest.graph) {
    const auto fetch_tensor = [&](BlobIndex index, DType dtype, const Shape& shape) {
      const Bytes elements = fetch(index);
      return tensor_from_bytes(dtype, shape, elements.span, elements.owner);
    };
    blueprint.graph = std::make_shared<const Graph>(deserialize(fetch(*manifest.graph).span, fetch_tensor));
    require(blueprint.graph->inputs().size() == blueprint.ports.inputs.size(),
            "the stored graph has other inputs");
  }
  return blueprint;
}

Origin read_origin(const std::filesystem::path& path) {
  return read_first_blob(Container(path)).manifest.origin;
}

}  // namespace strop
