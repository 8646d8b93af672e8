#include "measure/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/units.h"

namespace strop {
namespace {

constexpr double kLeastShare = 0.1;
constexpr double kLeastShareForBf16 = 0.3;
constexpr std::size_t kMostCauses = 4;

/// In a layer this short, starting and sharing out the work costs about as much as doing it.
constexpr double kBriefCall = 2e-6;
constexpr double kNearRoofline = 0.6;
constexpr double kFarFromRoofline = 0.25;

/// What mainly decides a layer's time.
enum class Cause : std::uint8_t {
  host,
  no_kernel,
  transfer,
  brevity,
  weights,
  movement,
  arithmetic,
  activations,
  tactic,
  unclear
};

bool only_moves_data(const Layer& layer) {
  constexpr std::array<std::string_view, 6> kTypes = {"Transpose", "Concat", "Slice",
                                                      "Reshape",   "Pad",    "Expand"};
  return std::ranges::count(kTypes, layer.type) > 0;
}

Cause cause_of(const TimedLayer& layer, const Roofline& roofline) {
  const Pace pace = pace_of(layer, roofline);
  if (layer.layer.tactic == kHostTactic) {
    return Cause::host;
  }
  if (layer.layer.site != Site::device) {
    return layer.layer.site == Site::host ? Cause::no_kernel : Cause::transfer;
  }
  if (layer.typical < kBriefCall * layer.calls) {
    return Cause::brevity;
  }
  if (only_moves_data(layer.layer)) {
    return Cause::movement;
  }
  if (pace.of_roofline < kNearRoofline) {
    return pace.of_roofline < kFarFromRoofline ? Cause::tactic : Cause::unclear;
  }
  if (!pace.bound_by_memory || pace.flops_per_second >= kNearRoofline * roofline.flops) {
    return Cause::arithmetic;
  }
  return 2 * layer.weight_traffic() > layer.traffic() ? Cause::weights : Cause::activations;
}

/// The layers that have one cause.
struct Group {
  Cause cause = Cause::unclear;
  std::size_t count = 0;
  const TimedLayer* slowest = nullptr;
  double seconds = 0;
  double flops = 0;
  double traffic = 0;
  double weight_traffic = 0;

  void add(const TimedLayer& layer) {
    count += 1;
    slowest = slowest == nullptr || layer.typical > slowest->typical ? &layer : slowest;
    seconds += layer.typical;
    flops += layer.flops();
    traffic += layer.traffic();
    weight_traffic += layer.weight_traffic();
  }

  /// Such as "fc1 and 2 more layers".
  std::string names() const {
    const Layer& layer = slowest->layer;
    const std::string& source = layer.sources.empty() ? layer.type : layer.sources.front();
    // TFLite's converter joins the names of all the nodes that it has fused.
    const std::string name = source.substr(0, source.find(';'));
    return count == 1 ? name : fmt::format("{} and {} more layer{}", name, count - 1, count == 2 ? "" : "s");
  }
};

std::string explain_arithmetic(const Group& group, const Roofline& roofline) {
  const double speed = group.flops / group.seconds;
  const std::string_view verdict =
      speed > roofline.flops ? "That passes the roofline because the count is of the plain "
                               "algorithm, and the tactics multiply less."
                             : "Only more cores, fewer bits or a smaller model would save much of it.";
  return fmt::format("is arithmetic in {}, at {:.0f} GFLOP/s where this machine's roofline is {:.0f}. {}",
                     group.names(), speed / 1e9, roofline.flops / 1e9, verdict);
}

std::string describe_bandwidth(const Group& group, const Roofline& roofline) {
  const double speed = group.traffic / group.seconds;
  return fmt::format("at {:.0f} GB/s where main memory gives {:.0f}{}", speed / 1e9,
                     roofline.bytes_per_second / 1e9,
                     speed > roofline.bytes_per_second ? " (some are in a cache, or skipped)" : "");
}

/// Continues "N% of the time ".
std::string explain(const Group& group, const Roofline& roofline) {
  const std::string bandwidth = describe_bandwidth(group, roofline);
  switch (group.cause) {
    case Cause::host:
      return fmt::format(
          "is control flow or sizes that depend on data, in {}. Fixed sizes and unrolled loops "
          "would let Strop plan ahead.",
          group.names());
    case Cause::no_kernel:
      return fmt::format("is on the CPU, in {}, for which Strop has no GPU kernel.", group.names());
    case Cause::transfer:
      return "is copying between the host and the GPU. A context's `enqueue` takes tensors that are there "
             "already.";
    case Cause::brevity:
      return fmt::format(
          "is in layers of under {} each ({} of them), where fixed costs weigh most. A larger "
          "batch would share those out.",
          format_seconds(kBriefCall), group.count);
    case Cause::weights:
      return fmt::format(
          "is reading the weights of {}: {} a run, {}. A larger batch would read them once for "
          "several inputs.",
          group.names(), format_bytes(static_cast<std::size_t>(group.weight_traffic)), bandwidth);
    case Cause::movement:
      return fmt::format(
          "only moves data, in {}. A model that keeps to one layout, channels last, needs less of that.",
          group.names());
    case Cause::arithmetic:
      return explain_arithmetic(group, roofline);
    case Cause::activations:
      return fmt::format("is reading and writing the tensors of {}, {}.", group.names(), bandwidth);
    case Cause::tactic:
      return fmt::format(
          "is in {}, at under {:.0f}% of the roofline. The slowest is a {} with the tactic '{}'.",
          group.names(), 100 * kFarFromRoofline, group.slowest->layer.type, group.slowest->layer.tactic);
    case Cause::unclear:
      break;
  }
  return fmt::format("is in {}, at {:.0f}% to {:.0f}% of the roofline.", group.names(),
                     100 * kFarFromRoofline, 100 * kNearRoofline);
}

/// The time of the products that 16 bits would speed up; none, if the engine has a lower precision already.
double seconds_open_to_bf16(const Profile& profile, bool has_16_bit_products) {
  double seconds = 0;
  for (const TimedLayer& timed : profile.layers) {
    if (timed.layer.precision != Precision::fp32) {
      return 0;
    }
    const Cause cause = cause_of(timed, profile.roofline);
    const bool gains = cause == Cause::weights || (cause == Cause::arithmetic && has_16_bit_products);
    seconds += gains && timed.layer.multiply_adds > 0 ? timed.typical : 0;
  }
  return seconds;
}

}  // namespace

std::vector<std::string> findings_of(const Profile& profile, int available_threads,
                                     bool has_16_bit_products) {
  std::map<Cause, Group> by_cause;
  for (const TimedLayer& layer : profile.layers) {
    const Cause cause = cause_of(layer, profile.roofline);
    by_cause.try_emplace(cause, Group{cause}).first->second.add(layer);
  }
  const double total = profile.layer_seconds();
  std::multimap<double, const Group*, std::greater<>> by_share;
  for (const auto& [cause, group] : by_cause) {
    if (group.seconds > kLeastShare * total) {
      by_share.emplace(group.seconds / total, &group);
    }
  }

  std::vector<std::string> findings;
  for (const auto& [share, group] : by_share) {
    if (findings.size() < kMostCauses) {
      findings.push_back(
          fmt::format("{:.0f}% of the time {}", 100 * share, explain(*group, profile.roofline)));
    }
  }
  if (const double open = seconds_open_to_bf16(profile, has_16_bit_products);
      open > kLeastShareForBf16 * total) {
    findings.push_back(
        fmt::format("--precision bf16 could speed up {:.0f}% of the time. The build checks that the results "
                    "stay close to these.",
                    100 * open / total));
  }
  if (profile.benchmark.threads < available_threads && 2 * by_cause[Cause::brevity].seconds < total) {
    findings.push_back(
        fmt::format("The engine uses {} of the {} cores that it may; more threads may be faster.",
                    profile.benchmark.threads, available_threads));
  }
  return findings;
}

}  // namespace strop
