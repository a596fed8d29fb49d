#pragma once

#include <vector>

#include "compiler/graph/ranges.h"
#include "compiler/partition/inline_code.h"

// The ints of quantised models, which pass between kernels as bytes.
namespace kiln {

inline bool FitsByte(const Node& node, const ValueRange& range) {
  return node.type == ValueType::kInt && range.IsWithin(0, UINT8_MAX);
}

// By node: Maps that make wider values of bytes which are better stored as they are. Such a Map is
// left to its readers.
std::vector<bool> FindWideningMaps(const Graph& graph, const std::vector<Readers>& readers);

// Gives weights the options' byte order, if only products of unsigned bytes read them.
void AllowByteProducts(Partition& partition, const std::vector<ValueRange>& ranges);

}  // namespace kiln
