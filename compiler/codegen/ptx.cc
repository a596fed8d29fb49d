#include "compiler/codegen/ptx.h"

#include <numbers>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"

namespace kiln {
namespace {

constexpr char kSharedAddress[] = "(uint)(size_t)shared_int";

// Numbers the operands of one statement. Those that it changes must come first.
class Assembly {
 public:
  std::string Changed(const Expr& variable) { return Add(changed_, "+", variable); }
  std::string Result(const Expr& variable) { return Add(changed_, "=", variable); }
  std::string Read(const Expr& value) { return Add(read_, "", value); }
  std::string Read(char constraint, const std::string& text) {
    read_.push_back(absl::Substitute(R"("$0"($1))", constraint, text));
    return LastNumber();
  }
  std::string ReadShared(const std::string& vector) {
    return Read('r', absl::Substitute("$0 + ($1) * 16", kSharedAddress, vector));
  }
  std::string ReadGlobal(int tensor, const std::string& vector) {
    return Read('l', absl::Substitute("(__global const int4*)t$0 + ($1)", tensor, vector));
  }

  std::string Changed(std::span<const SumFragment> sums) {
    return Listed(sums, [&](const SumFragment& four) {
      return absl::StrJoin(four, ", ", [&](auto* out, const Expr& x) { *out += Changed(x); });
    });
  }
  std::string ReadAll(std::span<const Expr> values) {
    return Listed(values, [&](const Expr& value) { return Read(value); });
  }
  template <typename Range, typename Name>
  static std::string Listed(const Range& range, Name name) {
    const auto append = [&](std::string* out, const auto& each) { *out += name(each); };
    return "{" + absl::StrJoin(range, ", ", append) + "}";
  }

  void Write(KernelBuilder& k, const std::string& text, bool touches_memory = false) const {
    k.Line(absl::Substitute(R"(asm volatile("$0;" : $1 : $2$3);)", text,
                            absl::StrJoin(changed_, ", "), absl::StrJoin(read_, ", "),
                            touches_memory ? R"( : "memory")" : ""));
  }

 private:
  std::string Add(std::vector<std::string>& list, const char* use, const Expr& value) {
    list.push_back(absl::Substitute(R"("$0$1"($2))", use,
                                    value.type == ValueType::kFloat ? "f" : "r", value.text));
    return LastNumber();
  }
  std::string LastNumber() const { return absl::StrCat("%", changed_.size() + read_.size() - 1); }

  std::vector<std::string> changed_, read_;
};

void WriteFence(KernelBuilder& k, const std::string& text) { Assembly().Write(k, text, true); }

// Keeps the optimiser from moving any use of the sums across this point.
void Pin(KernelBuilder& k, std::span<const SumFragment> sums) {
  Assembly pin;
  pin.Changed(sums);
  pin.Write(k, "// pinned", true);
}

std::string ReadDescriptor(KernelBuilder& k, Assembly& assembly, const MatrixDescriptor& matrix) {
  return assembly.Read('l',
                       absl::Substitute("upsample($0u, ($1 >> 4) + (uint)($2))", HighWordOf(matrix),
                                        kSharedAddress, k.Print(LowWordOf(matrix))));
}

Expr NewVariable(KernelBuilder& k, ValueType type) { return k.Variable(k.Literal(0, type), 1); }

class Assembled final : public Ptx {
 public:
  void Copy(KernelBuilder& k, const Index& to, int tensor, const Index& from,
            const Condition& is_valid) const override {
    const Expr bytes =
        k.Select(is_valid, k.Literal(kVectorBytes, ValueType::kInt), k.Literal(0, ValueType::kInt));
    Assembly copy;
    copy.ReadShared(k.Print(to));
    copy.ReadGlobal(tensor, k.Print(from));
    copy.Read(bytes);
    copy.Write(k, "cp.async.cg.shared.global [%0], [%1], 16, %2", true);
  }

  void Prefetch(KernelBuilder& k, int tensor, const Index& position) const override {
    Assembly prefetch;
    prefetch.ReadGlobal(tensor, k.Print(position));
    prefetch.Write(k, "prefetch.global.L2 [%0]");
  }

  void CommitCopies(KernelBuilder& k) const override { WriteFence(k, "cp.async.commit_group"); }

  void AwaitCopies(KernelBuilder& k, int pending) const override {
    WriteFence(k, absl::StrCat("cp.async.wait_group ", pending));
  }

  LeftFragment LoadMatrices(KernelBuilder& k, absl::FunctionRef<Index(const Index&)> vector_of,
                            bool transposes) const override {
    LeftFragment words;
    Assembly load;
    for (Expr& word : words) load.Result(word = NewVariable(k, ValueType::kInt));
    load.ReadShared(k.Print(vector_of(k.Thread() % kWarp)));
    load.Write(k,
               absl::StrCat("ldmatrix.sync.aligned.m8n8.x4", transposes ? ".trans" : "",
                            ".shared.b16 {%0, %1, %2, %3}, [%4]"),
               true);
    return words;
  }

  void Multiply(KernelBuilder& k, Factors factors, const LeftFragment& left,
                std::span<const RightFragment> right,
                std::span<const SumFragment> sums) const override {
    constexpr std::array kForms = {"k8.row.col.f32.tf32.tf32.f32", "k16.row.col.f32.f16.f16.f32",
                                   "k32.row.col.s32.u8.s8.s32"};
    for (size_t i = 0; i < right.size(); ++i) {
      Assembly product;
      const std::string c = product.Changed(sums.subspan(i, 1));
      const std::string a = product.ReadAll(left);
      const std::string b = product.ReadAll(right[i]);
      product.Write(k, absl::Substitute("mma.sync.aligned.m16n8$0 $1, $2, $3, $1",
                                        kForms.at(static_cast<size_t>(factors)), c, a, b));
    }
  }

  void PublishToWarpGroups(KernelBuilder& k) const override {
    WriteFence(k, "fence.proxy.async.shared::cta");
  }

  void Start(KernelBuilder& k, std::span<const WarpGroupProduct> products) const override {
    k.UseWarpGroups();
    for (const WarpGroupProduct& product : products) {
      if (&product != products.data() && product.sums.data() == products[0].sums.data()) break;
      Pin(k, product.sums);
    }
    WriteFence(k, "wgmma.fence.sync.aligned");
    for (const WarpGroupProduct& product : products) StartOne(k, product);
    WriteFence(k, "wgmma.commit_group.sync.aligned");
  }

  void AwaitProducts(KernelBuilder& k, int pending,
                     std::span<const SumFragment> sums) const override {
    WriteFence(k, absl::StrCat("wgmma.wait_group.sync.aligned ", pending));
    if (pending == 0) Pin(k, sums);
  }

  Expr PackHalves(KernelBuilder& k, const Expr& low, const Expr& high) const override {
    Expr word = NewVariable(k, ValueType::kInt);
    Assembly pack;
    pack.Result(word);
    pack.ReadAll(std::array{high, low});
    pack.Write(k, "cvt.rn.f16x2.f32 %0, %1, %2");
    return word;
  }

  Expr Exp(KernelBuilder& k, const Expr& x) const override {
    Expr power = k.Apply(ScalarOp::kMul, {x, k.Literal(std::numbers::log2e)});
    k.Line(absl::Substitute(R"(asm("ex2.approx.ftz.f32 %0, %0;" : "+f"($0));)", power.text));
    return power;
  }

  void AddDotProduct(KernelBuilder& k, const Expr& sum, const Expr& left,
                     const Expr& right) const override {
    k.Line(absl::Substitute(R"(asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"($0) : "r"($1), "r"($2));)",
                            sum.text, left.text, right.text));
  }

 private:
  static void StartOne(KernelBuilder& k, const WarpGroupProduct& product) {
    Assembly start;
    const std::string sums = start.Changed(product.sums);
    const auto* shared = std::get_if<MatrixDescriptor>(&product.left);
    const std::string left = shared != nullptr
                                 ? ReadDescriptor(k, start, *shared)
                                 : start.ReadAll(std::get<LeftFragment>(product.left));
    const std::string right = ReadDescriptor(k, start, product.right);
    const bool has_halves = product.factors == Factors::kHalves;
    // Neither operand is negated, and the left one is not transposed.
    const std::string options = absl::StrCat(shared != nullptr ? ", 1, 1, 0, " : ", 1, 1, ",
                                             product.has_rows_of_depth ? 1 : 0);
    start.Write(k, absl::Substitute("wgmma.mma_async.sync.aligned.m64n$0$1 $2, $3, $4, $5$6",
                                    8 * product.sums.size(),
                                    has_halves ? "k16.f32.f16.f16" : "k32.s32.u8.s8", sums, left,
                                    right, product.adds ? 1 : 0, has_halves ? options : ""));
  }
};

}  // namespace

const Ptx& AssembledPtx() {
  static const Assembled kPtx;
  return kPtx;
}

Expr LoadSharedWord(KernelBuilder& k, const Index& position) {
  return k.Let(ValueType::kInt, 1,
               absl::StrCat("((__local int*)shared_int)[", k.Print(position), "]"));
}

void StoreSharedPair(KernelBuilder& k, const Index& position, const Expr& first,
                     const Expr& second) {
  k.Line(absl::Substitute("((__local int2*)shared_int)[$0] = (int2)(as_int($1), as_int($2));",
                          k.Print(position), first.text, second.text));
}

Index LowWordOf(const MatrixDescriptor& descriptor) {
  return descriptor.start + (descriptor.slab_stride << 16);
}

uint32_t HighWordOf(const MatrixDescriptor& descriptor) {
  const uint32_t swizzle = descriptor.width == 8 ? 1 : descriptor.width == 4 ? 2 : 3;
  return swizzle << 30 | 8 * descriptor.width;
}

}  // namespace kiln
