#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace strop {

/// The error of a whole network when only the flagged suspects round. It may be infinite.
using ErrorOfRounding = std::function<double(const std::vector<bool>& rounds)>;

struct Culprit {
  std::size_t suspect = 0;
  /// What its group adds to the error, where errors add as squares.
  double error = 0;
  /// How many suspects were judged together. More than one means that the trials ran out.
  std::size_t group = 1;
};

/// Few suspects, in order, such that the error is within `limit` when all the others round. It treats the
/// network as a black box, so it finds errors that take two neighbours as well as those that one makes, in
/// about 2 log2(count) trials for each culprit. Running out of trials only makes the answer longer.
///
/// Where the error nears the limit with no suspect rounding, they may still add half the limit to it.
std::vector<Culprit> find_culprits(std::size_t count, const ErrorOfRounding& error_of, double limit,
                                   int most_trials);

}  // namespace strop
