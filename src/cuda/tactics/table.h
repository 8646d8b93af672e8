#pragma once

#include <span>
#include <vector>

#include "cuda/tactic.h"

namespace strop::cuda {

/// The offers of all tactics, the quickest by estimate first. With none, the node is the CPU's.
std::vector<Offer> offers_for(const Problem& problem);

/// Whether the node is a Pool that can run inside the kernel of the node that feeds it.
bool joins_its_producer(const Node& pool);

std::vector<Offer> offer_tiles(const Problem& problem);
std::vector<Offer> offer_dots(const Problem& problem);
std::vector<Offer> offer_sparse(const Problem& problem);
std::vector<Offer> offer_cublas(const Problem& problem);
std::vector<Offer> offer_cudnn(const Problem& problem);
std::vector<Offer> offer_window(const Problem& problem);
std::vector<Offer> offer_lines(const Problem& problem);
std::vector<Offer> offer_attention(const Problem& problem);
std::vector<Offer> offer_recurrent(const Problem& problem);
std::vector<Offer> offer_elementwise(const Problem& problem);
std::vector<Offer> offer_gather(const Problem& problem);
std::vector<Offer> offer_plugin(const Problem& problem);
std::vector<Offer> offer_resample(const Problem& problem);

}  // namespace strop::cuda
