// The commands bench and profile.

#include "report/timing.h"
#include "base/error.h"
#include "base/file.h"
#include "base/stopwatch.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/destinations.h"
#include "cli/inputs.h"
#include "cli/loading.h"
#include "engine/network.h"
#include "report/html.h"
#include "report/json.h"
#include "report/text.h"

namespace strop::cli {
namespace {

/// The steps that come before and after either command's measuring.
class Timing {
 public:
  explicit Timing(const Arguments& arguments)
      : arguments_(arguments),
        baseline_(read_baseline()),
        engine_(load_timed()),
        inputs_(gather_inputs(arguments, engine_)) {}

  const Engine& engine() const { return engine_; }
  const std::vector<Tensor>& inputs() const { return inputs_.tensors; }
  std::string_view baseline_json() const { return baseline_json_; }

  void complete(Benchmark& result) const {
    result.load = load_seconds_;
    if (baseline_) {
      compare_with(*baseline_, result);
    }
  }

  void report(const std::string& text, const std::string& json) const {
    const std::string note =
        inputs_.made_up.empty() ? "" : fmt::format("The values of {} are made up.\n", inputs_.made_up);
    deliver_report(format_summary(engine_) + note + text, json, arguments_.destination);
  }

  /// Fails only if the whole interval is beyond the limit, so that noise does not fail a job.
  void judge(const Benchmark& result) const {
    for (const std::string& warning : result.warnings) {
      warn(warning);
    }
    if (arguments_.most_slowdown && result.comparison) {
      const double least = 100 * result.comparison->change.low;
      require(least <= *arguments_.most_slowdown, "at least {:.1f}% slower than {}, where {}% is allowed",
              least, arguments_.baseline, *arguments_.most_slowdown);
    }
  }

 private:
  std::optional<Benchmark> read_baseline() {
    if (arguments_.baseline.empty()) {
      return std::nullopt;
    }
    baseline_json_ = read_file(arguments_.baseline).text();
    return with_context(arguments_.baseline, [&] { return baseline_from_json(baseline_json_); });
  }

  Engine load_timed() {
    if (arguments_.trace == kStandardOutput || arguments_.html == kStandardOutput) {
      throw UsageError("only --json can take the place of the report; give --trace and --html a file");
    }
    check_destinations(arguments_, {arguments_.destination, arguments_.trace, arguments_.html});
    const Stopwatch stopwatch;
    Arguments timed = arguments_;
    timed.options.timing_only = true;
    Engine engine = load_and_tell(timed);
    load_seconds_ = stopwatch.seconds();
    return engine;
  }

  const Arguments& arguments_;
  std::string baseline_json_;
  double load_seconds_ = 0;
  std::optional<Benchmark> baseline_;
  Engine engine_;
  Inputs inputs_;
};

}  // namespace

void bench(const Arguments& arguments) {
  const Timing timing(arguments);
  Benchmark result = benchmark(timing.engine(), timing.inputs(), arguments.benchmark);
  timing.complete(result);
  timing.report(format_benchmark(result), to_json(result));
  timing.judge(result);
}

void profile(const Arguments& arguments) {
  const Timing timing(arguments);
  Profile result = strop::profile(timing.engine(), timing.inputs(), arguments.benchmark);
  timing.complete(result.benchmark);
  const std::string json = to_json(result);
  timing.report(format_profile(result, arguments.tables), json);
  if (!arguments.trace.empty()) {
    write_text(arguments.trace, to_trace(result));
  }
  if (!arguments.html.empty()) {
    write_text(arguments.html, to_html(json, timing.baseline_json()));
  }
  timing.judge(result.benchmark);
}

}  // namespace strop::cli
