#include "cli/commands.h"

#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/stopwatch.h"
#include "base/units.h"
#include "cli/destinations.h"
#include "cli/loading.h"
#include "engine/cache.h"
#include "engine/container.h"
#include "engine/network.h"
#include "import/catalogue.h"
#include "report/classification.h"
#include "report/contents.h"
#include "report/text.h"

namespace strop::cli {

void build(const Arguments& arguments) {
  check_destinations(arguments, {arguments.destination});
  require_replaceable_by_engine(arguments.destination);
  const Stopwatch stopwatch;
  const Engine engine = load_and_tell(arguments);
  check_metadata(engine);
  engine.save(arguments.destination);
  fmt::print("{}{}Wrote {} in {}\n", format_summary(engine), format_metadata(engine.metadata()),
             arguments.destination, format_seconds(stopwatch.seconds()));
}

void inspect(const Arguments& arguments) {
  const Engine engine = load(arguments);
  const Graph* graph = engine.network().graph();
  fmt::print("{}{}{}{}", format_summary(engine), format_metadata(engine.metadata()),
             graph != nullptr ? format_contents(*graph) : "", format_layers(engine.network().layers()));
}

void list_operators() {
  fmt::print("{}", operator_catalogue());
}

void list_cache() {
  fmt::print("{}", format_cache(Cache::of_user()));
}

void clear_cache() {
  const Cache cache = Cache::of_user();
  fmt::print("Removed {} from {}\n", format_bytes(cache.clear()), cache.folder().string());
}

}  // namespace strop::cli
