#pragma once

#include <array>

#include "compiler/codegen/kernel_builder.h"

// NVIDIA's matrix cores, through inline PTX in OpenCL C. Only for devices whose traits allow them.
namespace kiln {

// The threads that multiply together. Thread t is in quad t / 4, as member t % 4.
inline constexpr int kWarp = 32;
inline constexpr int kQuads = 8;
inline constexpr int kQuadMembers = 4;

// Four consecutive values along the depth, rounded to halves and packed into two words.
using Fragment = std::array<Expr, 2>;
Fragment PackFragment(KernelBuilder& builder, const std::array<Expr, kLanes>& values);

// Adds a product of 16 rows, 8 columns and depth 16 to float variables. Every thread of the warp
// must run it. Member m of quad q brings depths 4m to 4m + 3 of the quad's two rows and of column
// q, and gets sums[i][j] for the quad's row i and column 2m + j.
void MatrixMultiplyAdd(KernelBuilder& builder, const std::array<std::array<Expr, 2>, 2>& sums,
                       const std::array<Fragment, 2>& rows, const Fragment& column);

}  // namespace kiln
