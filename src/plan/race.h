#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "plan/tuner.h"

namespace strop {

/// How one candidate fared.
struct Showing {
  enum class Fate { finished, fell_behind, disagreed, out_of_time };

  Fate fate = Fate::out_of_time;
  double seconds = std::numeric_limits<double>::infinity();  ///< its quickest run
  int runs = 0;
  double error = 0;  ///< the relative distance of its result from the favourite's
  double handicap = 1;

  double score() const { return seconds * handicap; }
};

struct RaceResult {
  std::size_t winner = 0;
  std::vector<Showing> showings;
};

/// Times the candidates in interleaved rounds, so that a disturbance hits all alike, and drops laggards
/// early. The first is the favourite: another wins only by a clear margin, and with the same numbers, to the
/// coarser precision of the two. Once `out_of_time` says so, no further candidate is prepared.
RaceResult race(std::span<const Candidate* const> candidates, const std::function<bool()>& out_of_time);

}  // namespace strop
