#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "engine/network.h"
#include "strop/engine.h"

namespace strop {

/// Opens an engine file, or takes a model's engine from the cache, or else builds it.
std::shared_ptr<const Network> load_network(const std::filesystem::path& path, const Options& options);
std::shared_ptr<const Network> load_network(std::span<const std::byte> content, const Options& options);

}  // namespace strop
