#pragma once

#include <array>
#include <span>
#include <variant>

#include "absl/functional/function_ref.h"
#include "compiler/codegen/kernel_builder.h"
#include "compiler/target/matrix_units.h"

// NVIDIA's matrix instructions and those that feed them, in OpenCL C. The PTX manual defines them.
// Their shared memory is the pool of ints.
namespace kiln {

// The threads that multiply together. Thread t is in quad t / 4, as member t % 4.
inline constexpr int kWarp = 32;
inline constexpr int kQuads = 8;
inline constexpr int kQuadMembers = 4;

// A thread's scalars of a product of 16 rows and 8 columns, over a depth of eight words. Member m
// of quad q holds:
//  - on the left, word m of rows q and q + 8, and then word m + 4 of both;
using LeftFragment = std::array<Expr, 4>;
//  - on the right, words m and m + 4 of column q;
using RightFragment = std::array<Expr, 2>;
//  - of the sums, columns 2m and 2m + 1 of row q, and then of row q + 8. These are variables.
using SumFragment = std::array<Expr, 4>;

// Where a warp group finds an operand, in vectors. Rows have `width` vectors, which are swizzled.
struct MatrixDescriptor {
  Index start;
  int width = 8;
  // From one slab of such rows to the next.
  int64_t slab_stride = 1;
};

// 64 rows, 16 for each warp, over a depth of eight words.
struct WarpGroupProduct {
  Factors factors = Factors::kHalves;
  std::variant<MatrixDescriptor, LeftFragment> left;
  MatrixDescriptor right;
  // Whether a row of `right` is a depth, which only halves allow. If not, it is a column.
  bool has_rows_of_depth = false;
  // If not, it replaces the sums.
  bool adds = true;
  // One for every 8 columns.
  std::span<const SumFragment> sums;
};

// Every thread of the group must reach those that load matrices or multiply them.
class Ptx {
 public:
  virtual ~Ptx() = default;

  // Starts to copy vector `from` of a tensor to shared memory, or zeros unless `is_valid`. If
  // `is_reread`, the unit's own cache keeps it too.
  virtual void Copy(KernelBuilder& k, const Index& to, int tensor, const Index& from,
                    const Condition& is_valid, bool is_reread) const = 0;
  // Asks for that vector of a tensor to be brought into the cache that all units share.
  virtual void Prefetch(KernelBuilder& k, int tensor, const Index& position) const = 0;
  // Ends a batch of copies, and waits until at most `pending` of this thread's batches are left.
  virtual void CommitCopies(KernelBuilder& k) const = 0;
  virtual void AwaitCopies(KernelBuilder& k, int pending) const = 0;

  // One word each of four matrices of eight vectors. `vector_of` has a number below 32, and gives
  // the position of that vector. If `transposes`, the words are pairs of halves along a column.
  virtual LeftFragment LoadMatrices(KernelBuilder& k,
                                    absl::FunctionRef<Index(const Index&)> vector_of,
                                    bool transposes) const = 0;
  // Adds the product of `left` with each of `right` to its sums. Floats count with 11 digits.
  virtual void Multiply(KernelBuilder& k, Factors factors, const LeftFragment& left,
                        std::span<const RightFragment> right,
                        std::span<const SumFragment> sums) const = 0;

  // A thread's writes to shared memory reach a warp group's products only after this and a barrier.
  virtual void PublishToWarpGroups(KernelBuilder& k) const = 0;
  // Starts a batch of products.
  virtual void Start(KernelBuilder& k, std::span<const WarpGroupProduct> products) const = 0;
  // Waits until at most `pending` batches are left. With none, the sums may be used.
  virtual void AwaitProducts(KernelBuilder& k, int pending,
                             std::span<const SumFragment> sums) const = 0;

  // A word of two floats rounded to halves.
  virtual Expr PackHalves(KernelBuilder& k, const Expr& low, const Expr& high) const = 0;
  // Of a float scalar. Denormal results may be zero.
  virtual Expr Exp(KernelBuilder& k, const Expr& x) const = 0;
  // Adds the products of a word of unsigned bytes and one of signed bytes to an int variable.
  virtual void AddDotProduct(KernelBuilder& k, const Expr& sum, const Expr& left,
                             const Expr& right) const = 0;
};

// Inline assembly, for NVIDIA's compiler.
const Ptx& AssembledPtx();
// The same in plain OpenCL C, slowly, so that any driver can run such kernels. It takes the pool of
// floats for itself during a call.
const Ptx& EmulatedPtx();

inline const Ptx& PtxOf(const KernelBuilder& k) {
  return k.traits().takes_ptx ? AssembledPtx() : EmulatedPtx();
}

// Parts of vectors in shared memory, which `position` counts.
Expr LoadSharedWord(KernelBuilder& k, const Index& position);
void StoreSharedPair(KernelBuilder& k, const Index& position, const Expr& first,
                     const Expr& second);

// The two words of a descriptor, if shared memory began at address 0.
Index LowWordOf(const MatrixDescriptor& descriptor);
uint32_t HighWordOf(const MatrixDescriptor& descriptor);

}  // namespace kiln
