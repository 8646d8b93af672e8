#pragma once

#include <vector>

#include "graph/builder.h"
#include "graph/plugins.h"
#include "import/tensorflow/schedule.h"

namespace strop::tensorflow {

/// The operations that run functions of the graph's library.
std::vector<std::string_view> functional_operation_names();

/// Fails with a list of the unsupported nodes that a schedule is sure to run. Those inside branches count
/// only once the branch is lowered: frozen graphs often keep a dead one for training.
void require_supported(const GraphDef& graph, const Wiring& wiring, const Schedule& schedule,
                       const Plugins& plugins);

/// Adds the nodes of a schedule and returns its results. `given` holds a value for each of the wiring's
/// given tensors, or null where the schedule does not need it.
std::vector<Value*> lower_schedule(Builder& builder, const GraphDef& graph, const Wiring& wiring,
                                   const Schedule& schedule, const std::vector<Value*>& given,
                                   const Plugins& plugins);

}  // namespace strop::tensorflow
