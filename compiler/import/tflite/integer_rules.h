#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "compiler/import/tflite/operator.h"

// Operators on int8 and uint8 tensors, in the arithmetic of TFLite's reference kernels.
namespace kiln::tflite {

// Gives the codes of the one output, whose scale is `out`. Unset if the operands or options have no
// integer form, and the operator is to be computed in floats.
using IntegerLowering = std::optional<NodeId> (*)(GraphBuilder& b, const Operator& op,
                                                  ByteScale out);

// Null if the operator has none.
IntegerLowering FindIntegerLowering(std::string_view name);

struct IntegerRule {
  const char* name;
  IntegerLowering lower;
};

// The table's sections, each in the integer_*.cc of that name.
std::span<const IntegerRule> IntegerDenseRules();
std::span<const IntegerRule> IntegerElementwiseRules();
std::span<const IntegerRule> IntegerImageRules();
std::span<const IntegerRule> IntegerReductionRules();
std::span<const IntegerRule> IntegerTableRules();

}  // namespace kiln::tflite
