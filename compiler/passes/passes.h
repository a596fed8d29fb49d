#pragma once

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"

// The steps of Simplify. Each returns an equivalent graph without dead code, in linear time. They
// may change how floats round, and the sign of a zero.
namespace kiln {

// For each loop that has no condition and does not nest: a value that counts passes becomes the
// pass's number, a tensor whose rows are set in turn is collected, the input of a recurrent step is
// multiplied once before the loop, and a light body is repeated within a pass. It takes wide types.
absl::StatusOr<Graph> RebuildCountedLoops(Graph graph);

// Computes longs in one int where their range allows, and else in two. Doubles become floats where
// that changes no result; any other is Unimplemented. No later pass takes either type.
absl::StatusOr<Graph> NarrowWideTypes(Graph graph);

// Drops x + 0, x * 1 and the like, puts constants on the right, leaves broadcasting to the maps,
// and turns powers and divisions by a constant into cheaper operations.
absl::StatusOr<Graph> ApplyIdentities(Graph graph);

// Keeps one of equal nodes, and of constants with equal values.
absl::StatusOr<Graph> MergeCommonSubexpressions(Graph graph);

// Moves transposes towards the outputs, where those between layers meet and cancel.
absl::StatusOr<Graph> SinkTransposes(Graph graph);

// Joins a view with a view of its own kind before it. A transpose that moves no values becomes a
// reshape, and a gather of evenly spaced positions a slice.
absl::StatusOr<Graph> MergeViews(Graph graph);

// Moves reshapes below maps, so that a map has the shape of the node that it could be fused with.
absl::StatusOr<Graph> SinkReshapes(Graph graph);

// Makes a pad part of the window that reads it, where the fill changes nothing.
absl::StatusOr<Graph> FoldPads(Graph graph);

// A global pool becomes a reduction. A small pool whose windows do not overlap becomes slices and
// maps, which its user can inline.
absl::StatusOr<Graph> ReplacePools(Graph graph);

// Where each output channel of a convolution or matrix product has one scale for all its weights,
// scales the sum instead. Scales that change along the sum stay in the weights' load.
absl::StatusOr<Graph> ScaleSumsOfQuantizedWeights(Graph graph);

// Turns per-channel scales and shifts after a convolution or matrix product into one of each.
absl::StatusOr<Graph> MergeScalesAndShifts(Graph graph);

// Moves a per-channel scale after a convolution or matrix product into its weights, unless they
// are packed.
absl::StatusOr<Graph> FoldScalesIntoWeights(Graph graph);

// Turns a concatenation of more than kWidestConcat parts into a tree.
absl::StatusOr<Graph> SplitWideConcats(Graph graph);

}  // namespace kiln
