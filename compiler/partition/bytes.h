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

inline constexpr int kNibblesInWord = 8;

// Lays the 4-bit codes of matrix products, and of tables that are read by column, out
// ByteOrder::kByWords, if no word then has codes of two blocks.
void PutNibblesInWords(Partition& partition);
// Whether the fusion is a product with such weights.
bool MultipliesNibbles(const Partition& partition, const Fusion& fusion);

}  // namespace kiln
