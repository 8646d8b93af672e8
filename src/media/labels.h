#pragma once

// The names of a classifier's classes.

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "strop/engine.h"

namespace strop {

/// Reads UTF-8 text with a label on each line that is not blank. Quotes and two kinds of prefix are dropped:
/// WordNet synsets, and indices that count all the lines from 0 or from 1, which also give the order.
std::vector<std::string> read_labels(const std::filesystem::path& path);

void store_labels(std::span<const std::string> labels, Metadata& metadata);

/// Empty where there are none.
std::vector<std::string> stored_labels(const Metadata& metadata);

}  // namespace strop
