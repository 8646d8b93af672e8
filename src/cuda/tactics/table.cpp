#include "cuda/tactics/table.h"

#include <algorithm>

namespace strop::cuda {
namespace {

constexpr std::array<Tactic, 13> kTactics = {
    offer_tiles,  offer_dots,     offer_sparse,    offer_cublas,    offer_cudnn,
    offer_window, offer_lines,    offer_attention, offer_recurrent, offer_elementwise,
    offer_gather, offer_resample, offer_plugin,
};

/// No kernel computes in float64, or takes an empty tensor.
bool is_within_reach(const Value* value) {
  return value->dtype != DType::f64 && element_count(to_shape(value->shape)) > 0;
}

}  // namespace

std::vector<Offer> offers_for(const Problem& problem) {
  std::vector<Offer> offers;
  if (std::ranges::all_of(problem.node->inputs, is_within_reach) &&
      std::ranges::all_of(problem.node->outputs, is_within_reach)) {
    for (const Tactic tactic : kTactics) {
      std::ranges::move(tactic(problem), std::back_inserter(offers));
    }
  }
  std::ranges::stable_sort(offers, {}, &Offer::seconds);
  return offers;
}

}  // namespace strop::cuda
