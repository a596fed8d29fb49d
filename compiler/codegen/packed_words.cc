#include "compiler/codegen/packed_words.h"

#include "compiler/codegen/ptx.h"

namespace kiln {
namespace {

// OpSUDot, with the format of four bytes in a word.
constexpr Helper kSpirvDotProduct = {
    R"(spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4452)
int dot_of_bytes(int with_signs, uint without, spirv_literal int format);
)"};

}  // namespace

std::array<Expr, 2> PackHalves(KernelBuilder& k, const Expr& floats) {
  std::array<Expr, 2> words;
  for (int i = 0; i < 2; ++i) {
    const Expr low = KernelBuilder::Lane(floats, 2 * i);
    const Expr high = KernelBuilder::Lane(floats, 2 * i + 1);
    words[i] = k.backend() == Backend::kOpenCl
                   ? PtxOf(k).PackHalves(k, low, high)
                   : k.Instantiate({"int(to_halves(vec4($0, $1, 0.0, 0.0)).x)"}, ValueType::kInt,
                                   {low, high});
  }
  return words;
}

Expr PackBytes(KernelBuilder& k, const Expr& ints) {
  std::vector<Expr> lanes(kLanes);
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = KernelBuilder::Lane(ints, lane);
  return k.Instantiate({"$0 | $1 << 8 | $2 << 16 | $3 << 24"}, ValueType::kInt, lanes);
}

void AddDotProduct(KernelBuilder& k, const Expr& sum, const Expr& unsigned_bytes,
                   const Expr& signed_bytes) {
  if (k.backend() == Backend::kOpenCl) {
    PtxOf(k).AddDotProduct(k, sum, unsigned_bytes, signed_bytes);
    return;
  }
  k.Assign(sum, k.Instantiate({"$0 + dot_of_bytes($1, uint($2), 0)", false, &kSpirvDotProduct},
                              ValueType::kInt, {sum, signed_bytes, unsigned_bytes}));
}

}  // namespace kiln
