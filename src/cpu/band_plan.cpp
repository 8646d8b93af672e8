#include "cpu/band_plan.h"

#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "base/memory.h"

namespace strop::cpu {

namespace {

/// Pixels often lie a power of two apart. A kernel that follows one channel along a row would then read and
/// write the same few sets of the first-level cache, at half its speed, unless the windows are staggered.
constexpr std::size_t kStagger = 11 * kCacheLine;

}  // namespace

std::int64_t boundary_before(const Bands& bands, std::int64_t row) {
  return row - row % bands.rows_per_image % bands.granule;
}

std::int64_t boundary_after(const Bands& bands, std::int64_t row) {
  const std::int64_t within = row % bands.rows_per_image;
  return row - within + std::min(round_up(within, bands.granule), bands.rows_per_image);
}

BandPlan::BandPlan(const std::vector<Link>& links, Range rows, std::int64_t band_bytes)
    : band_bytes_(band_bytes), window_starts_(links.size()) {
  find_spans(links, rows);
  for (const Range& span : spans_) {
    held_.push_back({span.begin, span.begin});
  }
  const int last = static_cast<int>(links.size()) - 1;
  compute_up_to(links, last, rows.end);
  for (const Band& band : bands_) {
    if (band.link != last) {
      const std::size_t bytes =
          round_up((band.rows.end - band.first_row) * links[band.link].row_bytes, kCacheLine);
      window_starts_[band.link + 1] = std::max(window_starts_[band.link + 1], bytes);
    }
  }
  for (std::size_t& bytes : window_starts_) {
    bytes += kStagger;
  }
  std::partial_sum(window_starts_.begin(), window_starts_.end(), window_starts_.begin());
}

std::int64_t BandPlan::band_count(int link) const {
  return std::ranges::count(bands_, link, &Band::link);
}

void BandPlan::find_spans(const std::vector<Link>& links, Range rows) {
  spans_.resize(links.size());
  spans_.back() = rows;
  const auto cover = [&](int link, Range wanted) {
    if (!wanted.empty()) {
      const Range span = spans_[link].empty() ? wanted : spans_[link];
      spans_[link] = {boundary_before(links[link].bands, std::min(span.begin, wanted.begin)),
                      boundary_after(links[link].bands, std::max(span.end, wanted.end))};
    }
  };
  for (int link = static_cast<int>(links.size()) - 1; link > 0 && !spans_[link].empty(); --link) {
    cover(link - 1, links[link].bands.input_of(spans_[link]));
    for (const int source : links[link].also_reads) {
      cover(source, spans_[link]);
    }
  }
}

std::int64_t BandPlan::first_row_wanted(const std::vector<Link>& links, int link) const {
  std::int64_t first = held_[link].end;
  for (int reader = link + 1; reader < std::ssize(links); ++reader) {
    const Range rest = {held_[reader].end, spans_[reader].end};
    if (!rest.empty() && reader == link + 1) {
      first = std::min(first, links[reader].bands.input_of(rest).begin);
    }
    if (!rest.empty() && std::ranges::count(links[reader].also_reads, link) > 0) {
      first = std::min(first, rest.begin);
    }
  }
  return std::max(first, held_[link].begin);
}

/// Pulls each band's input through the links before it, as late as may be.
void BandPlan::compute_up_to(const std::vector<Link>& links, int link, std::int64_t end) {
  const Bands& bands = links[link].bands;
  const std::int64_t widest_row = std::max(
      links[link].row_bytes, link > 0 ? links[link - 1].row_bytes * bands.input_rows / bands.rows : 0);
  const std::int64_t height = std::max({bands.efficient_rows, band_bytes_ / widest_row, std::int64_t{1}});
  while (held_[link].end < std::min(end, spans_[link].end)) {
    const std::int64_t left = spans_[link].end - held_[link].end;
    const std::int64_t bands_left = std::max<std::int64_t>((left + height / 2) / height, 1);
    const Range rows = {held_[link].end, boundary_after(bands, held_[link].end + ceil_div(left, bands_left))};
    if (link > 0) {
      compute_up_to(links, link - 1, bands.input_of(rows).end);
    }
    for (const int source : links[link].also_reads) {
      compute_up_to(links, source, rows.end);
    }
    bands_.push_back({link, rows, held_[link].begin, first_row_wanted(links, link)});
    held_[link] = {bands_.back().first_row, rows.end};
  }
}

void BandPlan::run(const std::vector<Link>& links, std::byte* windows, const Frame& frame) const {
  for (const Band& band : bands_) {
    const Link& link = links[band.link];
    if (&link != &links.back()) {
      std::byte* window = windows + window_starts_[band.link];
      if (band.first_row != band.old_first_row) {
        std::memmove(window, window + (band.first_row - band.old_first_row) * link.row_bytes,
                     (band.rows.begin - band.first_row) * link.row_bytes);
      }
      frame.buffers[link.buffer] = reinterpret_cast<std::uintptr_t>(window) - band.first_row * link.row_bytes;
    }
    link.bands.run(band.rows, frame);
  }
}

}  // namespace strop::cpu
