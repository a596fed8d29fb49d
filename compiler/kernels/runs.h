#pragma once

#include "compiler/kernels/stage.h"
#include "compiler/target/matrix_units.h"

// Neighbouring elements of a product's operand, as the words that its instructions take. Where
// memory already has them so, they are copied and never unpacked.
namespace kiln {

// A chunk is as many elements as fill a vector.
inline int ElementsInChunk(Factors factors) { return kLanes << static_cast<int>(factors); }

// A node, and the axis along which its elements are taken together.
struct FactorOperand {
  NodeId node;
  int axis = 0;
  Factors factors = Factors::kFloats;
};

// Where such elements start. Those that are not valid or lie outside the node count as zeros.
struct RunStart {
  Coordinates at;
  Condition is_valid;
};

// Whether each chunk lies in a buffer as it is, behind views and masks at most.
bool HasStoredChunks(const Partition& partition, const Fusion& fusion,
                     const FactorOperand& operand);
// Whether the elements of a chunk that is not stored come one by one, and not as vectors.
bool GathersElements(const Graph& graph, const Fusion& fusion, const FactorOperand& operand);

// For an operand with stored chunks, on a device with PTX: starts to copy a chunk to that place in
// shared memory.
void CopyChunk(Stage& stage, const FactorOperand& operand, const RunStart& start, const Index& to);

// A vector of ints. `start_of` has the number of an element in the chunk, a multiple of four.
Expr LoadChunk(Stage& stage, const FactorOperand& operand,
               absl::FunctionRef<RunStart(int)> start_of);
// The same for the weights of a product that MultipliesNibbles: a word's depths, as halves.
Expr UnpackChunk(Stage& stage, const RunStart& start);
// Four elements, computed whether or not they are stored.
Expr ComputeRun(Stage& stage, const FactorOperand& wanted, RunStart start);
// An int scalar.
Expr LoadFourBytes(Stage& stage, const FactorOperand& operand, const RunStart& start);

}  // namespace kiln
