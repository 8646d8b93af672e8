#include <cstdio>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/destinations.h"
#include "cli/inputs.h"
#include "cli/loading.h"
#include "cpu/backend.h"
#include "engine/network.h"
#include "report/classification.h"

namespace strop::cli {

void classify(const Arguments& arguments) {
  const Paths paths = gather_pictures(Paths(arguments.pictures.begin(), arguments.pictures.end()));
  check_destinations(arguments, {arguments.destination}, paths);

  // Decoding has no parallelism within a picture, so given enough pictures each core takes its own.
  Arguments adapted = arguments;
  const int cores = arguments.options.threads > 0 ? arguments.options.threads : cpu::available_threads();
  if (std::ssize(paths) >= cores) {
    adapted.options.threads = 1;
  }
  const Engine engine = load_and_tell(adapted);
  tell_of_fallbacks(engine);
  const Classifier classifier(engine);
  const Recipe& recipe = classifier.preprocessor().recipe();

  const bool prints_json = arguments.destination == kStandardOutput;
  fmt::print(prints_json ? stderr : stdout, "Preprocessing: {}\n", to_string(recipe));
  std::vector<Classification> kept;
  std::size_t unread = 0;
  classifier.classify(paths, arguments.cutoff, cores, [&](const Classification& picture) {
    if (!picture.error.empty()) {
      ++unread;
      tell("strop: " + picture.error);
    } else if (!prints_json) {
      fmt::print("{}", format_classification(picture));
    }
    if (!arguments.destination.empty()) {
      kept.push_back(picture);
    }
  });

  deliver_report("", to_json(engine.network().origin().name, recipe, kept), arguments.destination);
  require(unread == 0, "{} of {} pictures could not be read", unread, paths.size());
}

}  // namespace strop::cli
