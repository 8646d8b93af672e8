#pragma once

// Giving another batch size to a model that fixes its own. Such a model has the size baked into reshapes and
// constants, where merely changing the inputs would fail or, worse, mix the samples.

#include <functional>
#include <vector>

#include "import/model.h"

namespace strop {

/// Gives `lower(request)`, unless the request changes the first size of a matrix or image among the
/// `declared` inputs, where that size is fixed. Then the model is lowered for its own batch, and each node is
/// widened to the new one. Fails, naming the node, where one does not treat the samples alike and apart.
Graph lower_for_batch(const std::vector<Declaration>& declared, const ImportRequest& request,
                      const std::function<Graph(const ImportRequest&)>& lower);

}  // namespace strop
