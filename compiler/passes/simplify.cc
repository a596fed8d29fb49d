#include "compiler/passes/simplify.h"

#include "compiler/passes/passes.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

absl::StatusOr<Graph> Simplify(Graph graph) {
  // Sinking repeats views, and folding asks whether a node has one user, so equal nodes are merged
  // between the two as well as at the end.
  for (const auto pass : {RebuildCountedLoops, NarrowWideTypes, ApplyIdentities, SinkTransposes,
                          MergeViews, MergeCommonSubexpressions, SinkReshapes, FoldPads,
                          ReplacePools, ScaleSumsOfQuantizedWeights, MergeScalesAndShifts,
                          FoldScalesIntoWeights, SplitWideConcats, MergeCommonSubexpressions}) {
    KILN_ASSIGN_OR_RETURN(graph, pass(std::move(graph)));
  }
  return graph;
}

}  // namespace kiln
