#pragma once

#include <optional>
#include <string>

#include "compiler/import/onnx/call.h"

// Models that put float operators between DequantizeLinear and QuantizeLinear. Beside such floats
// the importer keeps the integers that they are made of, as a Value's `scaled_sum`. An operator
// that finds those computes with them, and the floats are dropped unless another needs them.
namespace kiln::onnx {

// The one output of the operator `name`. Unset if it has to be lowered as usual.
std::optional<Value> LowerOnIntegers(GraphBuilder& b, Call& call, const std::string& name);

}  // namespace kiln::onnx
