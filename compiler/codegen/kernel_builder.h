#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/codegen/dialect.h"
#include "compiler/graph/index.h"

namespace kiln {

// A scalar or vector of a kernel, valid in the block that made it. Where a vector is expected, a
// scalar stands for all four lanes.
struct Expr {
  // A name, a lane of one, or a literal.
  std::string text;
  ValueType type = ValueType::kFloat;
  int lanes = 1;
  // Only MultiplyAdd and AddHalves take halves.
  bool is_half = false;
  bool is_literal = false;
};

struct KernelStyle {
  // If not, loops are kept rolled, which a driver builds sooner.
  bool unrolls = true;
  // See TensorArgument.
  bool loads_halves = false;
};

inline constexpr int64_t kVectorBytes = 16;

// Vectors in the memory that a work group shares.
struct SharedArray {
  ValueType type = ValueType::kFloat;
  int64_t offset = 0;
};

// Scalars that each thread has for itself.
struct PrivateArray {
  std::string name;
  ValueType type = ValueType::kFloat;
};

// Writes one kernel, statement by statement, in any dialect. Every call may add statements, so
// no two belong in the arguments of one function: their order would depend on the host's compiler.
class KernelBuilder {
 public:
  KernelBuilder(const GpuInfo& gpu, int threads, KernelStyle style = {});

  int threads() const { return parts_.threads; }
  Backend backend() const { return backend_; }
  const GpuTraits& traits() const { return traits_; }
  // This thread's number in its group.
  Index Thread() const;
  // This group's number in a grid of that size.
  static Index Group(int64_t width, int64_t height);

  Expr Literal(double value, ValueType type = ValueType::kFloat) const;
  Expr Apply(ScalarOp op, std::vector<Expr> operands);
  // kToInt of kRound.
  Expr RoundToInt(const Expr& value);
  Expr Select(const Condition& condition, const Expr& yes, const Expr& no);
  Expr Pack(const std::array<Expr, kLanes>& lanes);
  static Expr Lane(const Expr& vector, int lane);
  // Floats as ints, or ints as floats, with the same bits.
  Expr Reinterpret(const Expr& value, ValueType type);
  // An int scalar, which may have any value.
  static Index ToIndex(const Expr& value);
  Expr FromIndex(const Index& index);
  // A bool scalar.
  static Condition ToCondition(const Expr& value);
  Condition Not(const Condition& condition);

  // A value that Assign and MultiplyAdd may change.
  Expr Variable(const Expr& initial, int lanes);
  void Assign(const Expr& variable, const Expr& value);
  void MultiplyAdd(const Expr& variable, const Expr& a, const Expr& b);
  // For devices with half arithmetic: a variable of halves, and adding one to a variable of floats.
  Expr ToHalves(const Expr& value);
  void AddHalves(const Expr& variable, const Expr& halves);

  // Its elements are variables, which start as anything.
  PrivateArray Private(ValueType type, int64_t count);
  Expr At(const PrivateArray& array, const Index& position);

  // The result of an earlier call with this key if it is still in scope, or else of `compute`.
  Expr Remember(uint64_t key, absl::FunctionRef<Expr()> compute);

  // Counts from 0. `unroll` is a hint; 0 leaves it to the driver.
  void For(int64_t count, absl::FunctionRef<void(const Index&)> body, int64_t unroll = 0);
  // A rolled loop whose count is at least 1, and may be known only when running. If the body holds
  // barriers, the whole group must agree on it.
  void ForUpTo(const Index& count, absl::FunctionRef<void(const Index&)> body);
  // As For, but ends early once the bool variable is false. If the body holds barriers, the whole
  // group must agree on it.
  void While(const Expr& goes_on, int64_t count, absl::FunctionRef<void(const Index&)> body);
  void If(const Condition& condition, absl::FunctionRef<void()> body);
  // For a condition on which the whole group agrees. Only this body may hold barriers.
  void IfGroup(const Condition& condition, absl::FunctionRef<void()> body);

  // Floats lie in one pool and ints in another. Callers choose the offsets, so arrays that are not
  // in use at once may overlap.
  SharedArray Shared(ValueType type, int64_t offset, int64_t count);
  // A scalar is stored in all four lanes.
  Expr Load(const SharedArray& array, const Index& position, int lanes);
  void Store(const SharedArray& array, const Index& position, const Expr& value);
  // Every thread of the group must reach it.
  void Barrier();

  // The threads whose numbers lie in one run of this many can Shuffle. 0 if none can.
  int subgroup_size() const { return traits_.subgroup_size; }
  // The value of the thread whose number differs in the bits of `mask`. Every thread of the group
  // must reach it.
  Expr Shuffle(const Expr& value, int mask);

  // Adds a scalar argument, and returns its number.
  int AddTensor(TensorArgument tensor);
  // `element` is rounded down to a multiple of `lanes`, which is kLanes for an image.
  Expr Load(int tensor, const Index& element, ValueType type, int lanes);
  // The same from words of kInt32 that hold elements of `bits` each, the first in the lowest bits.
  // Elements of 16 bits are bfloat16s, and others unsigned integers.
  Expr LoadFields(int tensor, const Index& element, int bits, ValueType type, int lanes);
  // As ints, whatever a buffer holds. `position` counts in units of `lanes` words.
  Expr LoadWords(int tensor, const Index& position, int lanes);
  void Store(int tensor, const Index& element, const Expr& value, int lanes);

  // For instructions that only one language has, and that are written in it.
  void Line(const std::string& text);
  Expr Let(ValueType type, int lanes, const std::string& text);
  Expr Instantiate(const Formula& formula, ValueType type, const std::vector<Expr>& operands);
  // Once, before the body.
  void Declare(const std::string& source);
  void UseWarpGroups() { parts_.has_warp_groups = true; }
  void UseCooperativeMatrices();
  std::string NewName(const char* prefix);
  std::string Print(const Index& index);
  std::string Print(const SharedArray& array, const Index& position);

  // Comes last, and only in GLSL. Adds code that never runs and holds so many vectors at once. A
  // compiler gives a kernel the registers of its neediest part, and then uses them everywhere.
  void ClaimRegisters(int vectors);

  const std::vector<int>& bindings() const { return parts_.bindings; }
  const std::vector<TensorArgument>& tensors() const { return parts_.tensors; }
  // The kernel, named after a hash of its text, so that equal kernels have equal names.
  // `register_option` is the driver's build option that gives each thread its registers.
  Kernel Finish(const std::string& register_option = "") &&;

 private:
  void HideLiterals(std::vector<Expr>& operands);
  Expr Divide(const Expr& dividend, const Expr& divisor);
  void Include(const Helper* helper);
  // The column and the row.
  std::array<std::string, 2> PrintTexel(const TensorArgument& image, const Index& element);

  std::string Print(const Expr& value, int lanes) const;
  std::string Print(const Index::Atom& atom);
  std::vector<std::string> Print(const Condition& condition);

  void Count(int64_t count, const std::string& condition,
             absl::FunctionRef<void(const Index&)> body, int64_t unroll);
  void Block(const std::string& header, absl::FunctionRef<void()> body);

  const Backend backend_;
  const Dialect& dialect_;
  const KernelStyle style_;
  GpuTraits traits_;
  KernelParts parts_;
  // What Remember holds, for each open block.
  std::vector<std::unordered_map<uint64_t, Expr>> scopes_;
  int names_ = 0;
  int barriers_ = 0;
  // The vectors in each type's pool.
  std::map<ValueType, int64_t> pools_;
  // How often the current statement runs, and the iterations of all loops so far.
  double repeats_ = 1;
  double loop_iterations_ = 0;
};

}  // namespace kiln
