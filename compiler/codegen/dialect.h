#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "compiler/graph/scalar_op.h"
#include "compiler/target/gpu_traits.h"
#include "plan_format/plan/plan.h"

// All that differs between OpenCL C 1.2, GLSL ES 3.10 and GLSL 4.50 for Vulkan.
namespace kiln {

// A vector has this many lanes.
inline constexpr int kLanes = 4;

// A tensor that a kernel touches.
struct TensorArgument {
  BufferRole buffer = BufferRole::kArena;
  // kFloat32, kFloat16 or kInt32; or kUint8, which loads as ints from a buffer.
  DataType storage = DataType::kFloat32;
  StorageType type = StorageType::kBuffer;
  // The texels in a row of a texture.
  int64_t width = 0;
  // If not, it lies in the buffer of its role.
  bool has_own_object = false;
  // Of a cache. Each has a buffer.
  int bank = 0;

  // The builder fills in the rest. Scalar argument `number` is the tensor's offset in its object,
  // in four-byte words.
  int number = 0;
  // What the kernel calls that object.
  std::string object;
  // How many words its loads and stores take: 1, 2 or 4.
  std::set<int> widths;
  bool is_written = false;
  // Whether it is stored in pieces smaller than a word.
  bool has_narrow_stores = false;
  // Whether its halves load in the language's own half type, which ToHalves then undoes for free.
  bool loads_halves = false;
};

// A function that formulas call. It is printed once, after the one that it needs. Kernels in
// OpenCL C may share a program, so there it needs a guard.
struct Helper {
  const char* source = nullptr;
  const Helper* needs = nullptr;
  // The most that one call takes.
  int loop_iterations = 0;
};

// How to write a ScalarOp. Bools are ints that hold 0 or 1.
struct Formula {
  // With $0 to $3 for the operands, which are names or literals.
  const char* text = nullptr;
  // If not, vectors are computed lane by lane.
  bool takes_vectors = false;
  const Helper* helper = nullptr;
};

// The pieces of a finished kernel.
struct KernelParts {
  std::string name;
  int threads = 1;
  // OpenCL C need not say how many threads a group has.
  bool states_threads = true;
  // Whether OpenCL C's optimiser must take each use of `thread` for another number.
  bool hides_thread = false;
  GpuLimits limits;
  DriverFaults faults;
  bool has_half_arithmetic = false;
  // Whether its threads must be numbered by their subgroups.
  bool has_subgroups = false;
  bool has_warp_groups = false;
  bool has_cooperative_matrices = false;
  std::vector<TensorArgument> tensors;
  // For each object in binding order, the first tensor that lies in it.
  std::vector<int> bindings;
  // What stands between the arguments and the body, in order.
  std::vector<std::string> declarations;
  // Declarations without an address space, such as "float4 s0[64]".
  std::vector<std::string> shared_arrays;
  // It may use the ints `thread`, `group_x` and `group_y`.
  std::string body;
};

class Dialect {
 public:
  virtual ~Dialect() = default;

  virtual std::string TypeName(ValueType type, int lanes) const = 0;
  // A vector from one value or from four, separated by commas.
  virtual std::string Vector(ValueType type, const std::string& values) const = 0;
  // Between floats and ints. The value must be a whole number.
  virtual std::string Cast(ValueType type, int lanes, const std::string& value) const = 0;
  // Between floats and ints, keeping the bits.
  virtual std::string Reinterpret(ValueType type, int lanes, const std::string& value) const = 0;
  // The statement that declares `name` as halves, rounded from floats; and floats from halves.
  virtual std::string DeclareHalves(const std::string& name, int lanes,
                                    const std::string& value) const = 0;
  virtual std::string FromHalves(int lanes, const std::string& value) const = 0;
  virtual std::string FloatFromBits(uint32_t bits) const = 0;
  // The float of which the int $0 is the upper half.
  virtual Formula FromBfloat16() const = 0;
  // `type` is that of the last operand.
  virtual Formula FormulaFor(ScalarOp op, ValueType type) const = 0;
  // kToInt of kRound. It has no text where that is no faster than the two.
  virtual Formula RoundToInt() const { return {}; }
  // `index / divisor` or `index % divisor` as an int, computed unsigned.
  virtual std::string Unsigned(const std::string& index, char op, int64_t divisor) const = 0;
  // A select that is no branch: drivers sink loads into branches, where they wait for each other.
  // `clauses` are comparisons that must all hold.
  virtual std::string Select(const std::vector<std::string>& clauses, const std::string& yes,
                             const std::string& no, int lanes, bool may_become_halves) const = 0;
  // The float $0, as a value of which the optimiser knows nothing. It has no text where the
  // optimiser keeps to IEEE 754 anyway.
  virtual Formula Opaque() const = 0;
  // $0, or $1 in the lanes where $0 is infinite or NaN.
  virtual Formula FiniteOr() const = 0;

  // `position` counts in units of `lanes` elements.
  virtual std::string Load(const TensorArgument& tensor, const std::string& position,
                           int lanes) const = 0;
  // One word as an int, or a vector of them, whatever they hold.
  virtual std::string LoadWords(const TensorArgument& tensor, const std::string& position,
                                int lanes) const = 0;
  virtual std::string Store(const TensorArgument& tensor, const std::string& position, int lanes,
                            const std::string& value) const = 0;
  // A texel is four floats, from 0 to 1 if it has bytes. An image buffer has no `y`. Halves have
  // been rounded already.
  virtual std::string LoadTexel(const TensorArgument& tensor, const std::string& x,
                                const std::string& y) const = 0;
  virtual std::string StoreTexel(const TensorArgument& tensor, const std::string& x,
                                 const std::string& y, const std::string& value) const = 0;
  // The vector $0 with no more digits than halves have. Writing an image may round either way.
  virtual Formula RoundToHalves() const = 0;
  // Orders the group's accesses to shared memory.
  virtual std::string Barrier() const = 0;
  // The statement by which threads of a subgroup, whose numbers differ in the bits of `mask`, swap
  // what they hold in a variable.
  virtual std::string Shuffle(const std::string& variable, ValueType type, int lanes,
                              int mask) const = 0;
  // A line that asks for the next loop, of `count` passes, to be unrolled so many times; may be
  // empty.
  virtual std::string UnrollHint(int64_t times, int64_t count) const = 0;
  virtual bool UnrollsOnlyWholeLoops() const { return false; }

  virtual std::string Source(const KernelParts& parts) const = 0;
  // What Kernel::options must hold for that source.
  virtual std::string Options(const KernelParts& /*parts*/) const { return ""; }
};

const Dialect& OpenClDialect(bool takes_ptx);
const Dialect& GlslDialect(Backend backend, const DriverFaults& faults);

// The formula, if both languages write it alike.
Formula CommonFormula(ScalarOp op, ValueType type);
// The words that an access of so many lanes touches.
inline int WordsOf(DataType storage, int lanes) { return (lanes * SizeOf(storage) + 3) / 4; }

}  // namespace kiln
