#pragma once

#include "compiler/codegen/dialect.h"

namespace kiln {

// GLSL ES lacks some of C's functions, leaves others undefined for negative operands, and allows
// the inverse trigonometric ones thousands of ulps. These formulas make up for that. They call
// `opaque` and `SHIFTED`, which every kernel defines.
Formula GlslFormula(ScalarOp op, ValueType type);

}  // namespace kiln
