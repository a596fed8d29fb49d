#pragma once

#include <array>

#include "compiler/codegen/kernel_builder.h"

// Ints that hold several narrow numbers, the first in the lowest bits.
namespace kiln {

// A vector of floats, rounded to halves. Only for kernels that use matrix instructions.
std::array<Expr, 2> PackHalves(KernelBuilder& k, const Expr& floats);
// A vector of ints from 0 to 255. A lane that is outside spoils those after it.
Expr PackBytes(KernelBuilder& k, const Expr& ints);

// Adds the four products of unsigned and signed bytes to an int variable. Only for devices that
// list matrices of bytes, or on Vulkan dot products.
void AddDotProduct(KernelBuilder& k, const Expr& sum, const Expr& unsigned_bytes,
                   const Expr& signed_bytes);

}  // namespace kiln
