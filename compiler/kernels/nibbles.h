#pragma once

#include "absl/functional/function_ref.h"
#include "compiler/kernels/stage.h"

// The weights of a product of which MultipliesNibbles holds.
namespace kiln {

// Loads the words at a place whose depth starts one. For each of their depths in turn, `body` gets
// its number and the codes less their zero points.
void ForEachNibble(Stage& stage, const Place& first,
                   absl::FunctionRef<void(int, const Expr&)> body);

Expr ScaleOfNibbles(Stage& stage, const Place& place);

}  // namespace kiln
