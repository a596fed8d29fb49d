#pragma once

#include <optional>
#include <string>

#include "compiler/graph/graph.h"
#include "compiler/graph/sizes.h"
#include "plan_format/plan/inference_options.h"

// The keys or values of earlier tokens, which a model's file takes as an input and gives back
// longer. The lowering that joins new rows to them makes that an update of a cache.
namespace kiln {

class GraphBuilder;

struct Past {
  // Of the cache.
  std::string name;
  std::string bank;
  CacheType type = CacheType::kF16;
  int64_t capacity = 0;
  // The tokens that there are after this run.
  Size end;
  // Set once rows have been added: along which axis, and the result without sizes.
  int axis = 0;
  std::optional<NodeId> present;
};

// Whether it is a past, or one with its new rows.
bool IsCache(GraphBuilder& b, NodeId id);

// Fails a run in which a cache of halves would overflow.
void CheckFitsHalves(GraphBuilder& b, NodeId stored);

// For a past whose size along the axis is the number of earlier tokens. The result is bounded.
NodeId AppendToPast(GraphBuilder& b, NodeId past, NodeId rows, int axis);

// For a past of a fixed shape, in which the rows replace those from `start` on. The result has that
// shape, and zeros for the tokens that have not come yet.
NodeId WriteIntoPast(GraphBuilder& b, NodeId past, NodeId rows, NodeId start, int axis);

// If the last axis of the logits runs over such a past, gives those tokens minus infinity. The
// model's own mask hides them too, but a kernel cannot tell that from where on.
NodeId HideFutureTokens(GraphBuilder& b, NodeId logits);

}  // namespace kiln
