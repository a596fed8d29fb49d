#pragma once

#include <map>
#include <optional>
#include <set>

#include "compiler/import/tflite/tensor_values.h"

// TensorFlow's converter sets row i of a list by joining list[:i], the row and list[i + 1:]. The
// shapes of those slices change with i, though that of the result does not.
namespace kiln::tflite {

// The positions of the SLICE operators on either side of the row. Nothing else reads them.
struct RowSplice {
  size_t before = 0;
  size_t after = 0;
};

struct RowSplices {
  // By the position of the CONCATENATION.
  std::map<size_t, RowSplice> joins;
  // All their slices.
  std::set<size_t> slices;
};

RowSplices FindRowSplices(const Model& model, const Subgraph& subgraph);

// The list with that row replaced. Unset if the slices are known when compiling, or are not those.
// An index outside the list fails the run.
std::optional<NodeId> SpliceRow(GraphBuilder& b, TensorValues& values, const OperatorInfo& before,
                                TensorId row, const OperatorInfo& after);

}  // namespace kiln::tflite
