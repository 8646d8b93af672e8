// The command compare.

#include "base/error.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/destinations.h"
#include "cli/inputs.h"
#include "cli/loading.h"
#include "media/npy.h"
#include "report/precision.h"

namespace strop::cli {
namespace {

Reference reference_of(const Arguments& arguments, const Engine& engine) {
  const std::vector<std::string>& against = arguments.against;
  if (against.empty() || (against.size() == 1 && parse_input(against.front()).name.empty())) {
    return find_reference(against.empty() ? "fp32" : against.front(), engine, arguments.model,
                          options_of(arguments));
  }
  Reference reference;
  for (const std::string& text : against) {
    const InputFile file = parse_input(text);
    if (file.name.empty()) {
      throw UsageError(
          fmt::format("--against takes one reference, or NAME=FILE for each output, not '{}'", text));
    }
    reference.description += (reference.description.empty() ? "" : ", ") + file.path;
    reference.results[file.name] = read_npy(file.path);
  }
  return reference;
}

SampleStream samples_of(const Arguments& arguments, const Engine& engine, const Reference& reference) {
  if (arguments.inputs.empty() && !arguments.options.sample_path.empty()) {
    return open_samples(arguments.options.sample_path, engine.inputs(), engine.metadata());
  }
  Inputs inputs = gather_inputs(arguments, engine);
  if (!inputs.made_up.empty()) {
    tell(fmt::format("strop: {}the values of {} are made up",
                     reference.network ? "" : "warning: ", inputs.made_up));
  }
  return only(std::move(inputs.tensors));
}

}  // namespace

void compare(const Arguments& arguments) {
  check_destinations(arguments, {arguments.destination});
  const Engine engine = load_and_tell(arguments);
  const Reference reference = reference_of(arguments, engine);
  const Discrepancy result = strop::compare(engine, reference, samples_of(arguments, engine, reference),
                                            arguments.options.tolerance);
  deliver_report(format_precision(engine.precision_report()) + format_discrepancy(result), to_json(result),
                 arguments.destination);
  require(result.passed(), "the outputs differ by more than {:.2g}", result.tolerance);
}

}  // namespace strop::cli
