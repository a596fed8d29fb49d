#pragma once

#include <span>
#include <vector>

#include "compiler/kernels/team.h"

// What the two kernels of an attention share. Each passes over the keys, and keeps for a query the
// largest logit so far, and its sum of weights and its result relative to that. Both are scaled
// down when it grows.
namespace kiln {

// Which matrix of the batch, and which of its rows. One past the end stands for the last.
struct Query {
  Index outer, row;
};

// In a node that has a matrix for each batch.
Place PlaceOf(const Stage& stage, NodeId id, const Query& query, const Index& column);
// In an operand of one of the two products.
Coordinates InOperand(const Stage& stage, NodeId product, int operand, const Query& query,
                      const Index& row, const Index& column);

// How many steps of so many keys have all that the query, and those before it, can see.
Index CountKeySteps(Stage& stage, const Query& query, int64_t keys_in_step);

// What the largest logit starts as. None is lower but minus infinity, whose weight is then 0 and
// not NaN.
Expr LeastLogit(const KernelBuilder& k);
// A NaN may get lost here, since its weight brings it back.
Expr LargerLogit(KernelBuilder& k, const Expr& a, const Expr& b);

// For up to four scalars, or one vector: gives each thread the combination of what a run of
// `sharers` threads has. Without subgroups it takes a vector of shared memory for each thread.
void CombineAmong(KernelBuilder& k, int sharers, std::vector<Expr>& values, Team::Combiner combine);

// Turns the variables that hold a part of the query's weighted values into its result.
void Normalise(Stage& stage, const Query& query, const Expr& total, std::span<const Expr> sums);

}  // namespace kiln
