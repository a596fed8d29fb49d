#include "compiler/codegen/matrix_core.h"

#include "absl/strings/substitute.h"

namespace kiln {

Fragment PackFragment(KernelBuilder& builder, const std::array<Expr, kLanes>& values) {
  Fragment fragment;
  for (size_t word = 0; word < fragment.size(); ++word) {
    fragment[word] = builder.Variable(builder.Literal(0, ValueType::kInt), 1);
    builder.Line(
        absl::Substitute(R"(asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"($0) : "f"($1), "f"($2));)",
                         fragment[word].text, values[2 * word + 1].text, values[2 * word].text));
  }
  return fragment;
}

// PTX gives member m the depths 2m, 2m + 1, 2m + 8 and 2m + 9. Renumbering them alike in both
// operands leaves the sum as it is.
void MatrixMultiplyAdd(KernelBuilder& builder, const std::array<std::array<Expr, 2>, 2>& sums,
                       const std::array<Fragment, 2>& rows, const Fragment& column) {
  builder.Line(absl::Substitute(
      R"(asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 )"
      R"({%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : )"
      R"("+f"($0), "+f"($1), "+f"($2), "+f"($3) : )"
      R"("r"($4), "r"($5), "r"($6), "r"($7), "r"($8), "r"($9));)",
      sums[0][0].text, sums[0][1].text, sums[1][0].text, sums[1][1].text, rows[0][0].text,
      rows[1][0].text, rows[0][1].text, rows[1][1].text, column[0].text, column[1].text));
}

}  // namespace kiln
