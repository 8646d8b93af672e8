// Starts with no suspect rounding, and clears them a range at a time. So what has been cleared is always
// known to pass, whenever the search ends. All amounts are squared errors.

#include "plan/culprits.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

namespace strop {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

struct SuspectRange {
  std::size_t begin = 0;
  std::size_t end = 0;
  double excess = kUnbounded;  ///< what it added to the suspects that were cleared by then

  std::size_t size() const { return end - begin; }
  double excess_of_each() const { return excess / static_cast<double>(size()); }
};

class CulpritSearch {
 public:
  CulpritSearch(std::size_t count, const ErrorOfRounding& error_of, double limit, int most_trials)
      : error_of_(error_of), trials_left_(most_trials), cleared_(count), open_({{0, count}}) {
    spent_ = measure({});
    allowed_ = std::max(limit * limit, spent_ + limit * limit / 4);
    fair_share_ = (allowed_ - spent_) / static_cast<double>(count);
  }

  std::vector<Culprit> run() && {
    if (!std::isfinite(spent_)) {
      return {};  // which no suspect can help
    }
    do {
      while (can_split()) {
        split_worst();
        if (ranges_seem_affordable()) {
          break;
        }
      }
      clear_mildest();
    } while (can_split());

    std::vector<Culprit> culprits;
    for (const SuspectRange& range : open_) {
      for (std::size_t suspect = range.begin; suspect < range.end; ++suspect) {
        culprits.push_back({suspect, std::sqrt(range.excess), range.size()});
      }
    }
    std::ranges::sort(culprits, {}, &Culprit::suspect);
    return culprits;
  }

 private:
  std::vector<bool> cleared_and(std::span<const SuspectRange> ranges) const {
    std::vector<bool> rounds = cleared_;
    for (const SuspectRange& range : ranges) {
      for (std::size_t suspect = range.begin; suspect < range.end; ++suspect) {
        rounds[suspect] = true;
      }
    }
    return rounds;
  }

  double measure(std::span<const SuspectRange> ranges) {
    --trials_left_;
    const double error = error_of_(cleared_and(ranges));
    return std::isnan(error) ? kUnbounded : error * error;
  }

  bool can_split() const {
    return trials_left_ > 0 &&
           std::ranges::any_of(open_, [](const SuspectRange& range) { return range.size() > 1; });
  }

  /// A half is cleared only if it keeps to its share, or the first to come could use up the whole limit.
  void split_worst() {
    const auto worst = std::ranges::max_element(
        open_, {}, [](const SuspectRange& range) { return range.size() > 1 ? range.excess : -1; });
    const SuspectRange whole = *worst;
    open_.erase(worst);
    const std::size_t middle = whole.begin + whole.size() / 2;
    for (SuspectRange half : {SuspectRange{whole.begin, middle}, SuspectRange{middle, whole.end}}) {
      const double total = measure({&half, 1});
      half.excess = std::max(total - spent_, 0.0);
      if (total <= allowed_ && half.excess <= fair_share_ * static_cast<double>(half.size())) {
        cleared_ = cleared_and({&half, 1});
        spent_ = total;
      } else {
        open_.push_back(half);
      }
    }
  }

  /// Whether blaming the single suspects found so far should be enough.
  bool ranges_seem_affordable() const {
    double total = spent_;
    bool has_single = false;
    for (const SuspectRange& range : open_) {
      total += range.size() > 1 ? range.excess : 0;
      has_single |= range.size() == 1;
    }
    return has_single && total <= allowed_;
  }

  /// Clears as many ranges as the limit allows, the mildest first.
  void clear_mildest() {
    std::ranges::stable_sort(open_, {}, &SuspectRange::excess_of_each);
    const auto could_fit = [&](const SuspectRange& range) { return range.excess <= allowed_; };
    std::size_t passes = 0;
    auto fails = static_cast<std::size_t>(std::ranges::find_if_not(open_, could_fit) - open_.begin()) + 1;
    while (fails - passes > 1) {
      const std::size_t middle = (passes + fails) / 2;
      if (const double total = measure(std::span(open_).first(middle)); total <= allowed_) {
        passes = middle;
        spent_ = total;
      } else {
        fails = middle;
      }
    }
    cleared_ = cleared_and(std::span(open_).first(passes));
    open_.erase(open_.begin(), open_.begin() + static_cast<std::ptrdiff_t>(passes));
  }

  const ErrorOfRounding& error_of_;
  int trials_left_;
  std::vector<bool> cleared_;
  std::vector<SuspectRange> open_;
  double spent_ = 0;  ///< by the cleared suspects
  double allowed_ = 0;
  double fair_share_ = 0;
};

}  // namespace

std::vector<Culprit> find_culprits(std::size_t count, const ErrorOfRounding& error_of, double limit,
                                   int most_trials) {
  if (count > 1) {
    return CulpritSearch(count, error_of, limit, most_trials).run();
  }
  const double error = count == 1 ? error_of({true}) : 0;
  return error <= limit ? std::vector<Culprit>() : std::vector<Culprit>{{0, error}};
}

}  // namespace strop
