#include "compiler/passes/simplify.h"

#include "compiler/passes/passes.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

absl::StatusOr<Graph> Simplify(const Graph& graph) {
  // Sinking repeats views, and folding asks whether a node has one user, so equal nodes are merged
  // between the two as well as at the end.
  KILN_ASSIGN_OR_RETURN(Graph result, ApplyIdentities(graph));
  for (const auto pass :
       {SinkTransposes, MergeViews, MergeCommonSubexpressions, SinkReshapes, FoldPads, ReplacePools,
        MergeScalesAndShifts, FoldScalesIntoWeights, SplitWideConcats, MergeCommonSubexpressions}) {
    KILN_ASSIGN_OR_RETURN(result, pass(result));
  }
  return result;
}

}  // namespace kiln
