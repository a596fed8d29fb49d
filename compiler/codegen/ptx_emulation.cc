#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "compiler/codegen/ptx.h"

namespace kiln {
namespace {

// `bits` is an element's size, and negative for signed bytes. One instruction's sum of bytes is
// exact as a float. A fragment is a vector for each thread.
constexpr char kEmulation[] = R"(#ifndef EMULATED_PTX
#define EMULATED_PTX
int pack_halves(float low, float high) {
  int word;
  vstore_half2_rte((float2)(low, high), 0, (half*)&word);
  return word;
}
float element_of(int word, int i, int bits) {
  if (bits == 32) return as_float(word & 0xffffe000);
  if (bits == 16) return vload_half(i, (half*)&word);
  return bits == 8 ? (float)(uchar)(word >> 8 * i) : (float)(char)(word >> 8 * i);
}
float dot_of_words(int left, int right, int bits) {
  float sum = 0.0f;
  for (int i = 0; i < 32 / bits; ++i)
    sum += element_of(left, i, bits) * element_of(right, i, bits == 8 ? -8 : bits);
  return sum;
}
int held_word(__local float4* fragments, int thread, int sum, int word) {
  return ((__local int*)fragments)[(thread / 4 * 4 + word % 4) * 4 + word / 4 * 2 + sum / 2 % 2];
}
__attribute__((noinline)) float warp_product(__local float4* left, __local float4* right,
                                             int thread, int sum, int bits) {
  const int column = thread % 4 * 2 + sum % 2;
  float total = 0.0f;
  for (int word = 0; word < 8; ++word) {
    const int holder = thread / 32 * 32 + column * 4 + word % 4;
    total += dot_of_words(held_word(left, thread, sum, word),
                          ((__local int*)right)[holder * 4 + word / 4], bits);
  }
  return total;
}
int described_vector(uint2 matrix, int row, int vector) {
  const int width = 16 >> (matrix.y >> 30);
  const int at = (matrix.x & 0x3fff) + vector / width * (matrix.x >> 16) +
                 row / 8 * (matrix.y & 0x3fff) + row % 8 * width + vector % width;
  return at ^ (at >> 3 & (width - 1));
}
__attribute__((noinline)) float group_product(__local int4* pool, __local float4* held, uint2 left,
                                              uint2 right, int transposes, int thread, int sum,
                                              int bits) {
  const int row = thread % 128 / 32 * 16 + sum / 2 % 2 * 8 + thread % 32 / 4;
  const int column = sum / 4 * 8 + thread % 4 * 2 + sum % 2;
  __local ushort* halves = (__local ushort*)pool;
  __local int* words = (__local int*)pool;
  float total = 0.0f;
  for (int word = 0; word < 8; ++word) {
    const int a = left.y == 0 ? held_word(held, thread, sum, word)
                              : words[described_vector(left, row, word / 4) * 4 + word % 4];
    const int b = !transposes ? words[described_vector(right, column, word / 4) * 4 + word % 4]
        : upsample(halves[described_vector(right, 2 * word + 1, column / 8) * 8 + column % 8],
                   halves[described_vector(right, 2 * word, column / 8) * 8 + column % 8]);
    total += dot_of_words(a, b, bits);
  }
  return total;
}
#endif
)";

int BitsOf(Factors factors) { return 32 >> static_cast<int>(factors); }

// Puts the words of all threads into the pool of floats, as its fragment `number`.
std::string Share(KernelBuilder& k, int64_t number, const LeftFragment& words) {
  const SharedArray array = k.Shared(ValueType::kFloat, number * k.threads(), k.threads());
  k.Store(array, k.Thread(), k.Reinterpret(k.Pack(words), ValueType::kFloat));
  return "&" + k.Print(array, 0);
}

void Accumulate(KernelBuilder& k, const Expr& sum, bool adds, const std::string& product) {
  const Expr term = k.Let(sum.type, 1, product);
  k.Assign(sum, adds ? k.Apply(ScalarOp::kAdd, {sum, term}) : term);
}

std::string Print(KernelBuilder& k, const MatrixDescriptor& matrix) {
  return absl::Substitute("(uint2)($0, $1u)", k.Print(LowWordOf(matrix)), HighWordOf(matrix));
}

// Everything happens at once, so there is nothing to wait for.
class Emulated final : public Ptx {
 public:
  void Copy(KernelBuilder& k, const Index& to, int tensor, const Index& from,
            const Condition& is_valid, bool /*is_reread*/) const override {
    const Expr words = k.Variable(k.Literal(0, ValueType::kInt), kLanes);
    k.If(is_valid, [&] { k.Assign(words, k.LoadWords(tensor, from, kLanes)); });
    k.Store(SharedArray{ValueType::kInt}, to, words);
  }

  void Prefetch(KernelBuilder& /*k*/, int /*tensor*/, const Index& /*position*/) const override {}
  void CommitCopies(KernelBuilder& /*k*/) const override {}
  void AwaitCopies(KernelBuilder& /*k*/, int /*pending*/) const override {}

  LeftFragment LoadMatrices(KernelBuilder& k, absl::FunctionRef<Index(const Index&)> vector_of,
                            bool transposes) const override {
    const Index quad = k.Thread() % kWarp / kQuadMembers;
    const Index member = k.Thread() % kQuadMembers;
    const auto half_at = [&](const Index& number) {
      return absl::StrCat("((__local ushort*)shared_int)[", k.Print(vector_of(number) * 8 + quad),
                          "]");
    };
    LeftFragment words;
    for (int64_t matrix = 0; matrix < std::ssize(words); ++matrix) {
      if (!transposes) {
        words[matrix] = LoadSharedWord(k, vector_of(quad + matrix * kQuads) * kLanes + member);
        continue;
      }
      const std::string low = half_at(member * 2 + matrix * kQuads);
      const std::string high = half_at(member * 2 + matrix * kQuads + 1);
      words[matrix] = k.Let(ValueType::kInt, 1, absl::StrCat("upsample(", high, ", ", low, ")"));
    }
    return words;
  }

  void Multiply(KernelBuilder& k, Factors factors, const LeftFragment& left,
                std::span<const RightFragment> right,
                std::span<const SumFragment> sums) const override {
    k.Declare(kEmulation);
    std::vector<std::string> shared = {Share(k, 0, left)};
    for (const auto& [low, high] : right) {
      shared.push_back(Share(k, std::ssize(shared), {low, high, low, high}));
    }
    k.Barrier();
    for (size_t i = 0; i < sums.size(); ++i) {
      for (size_t sum = 0; sum < sums[i].size(); ++sum) {
        Accumulate(k, sums[i][sum], true,
                   absl::Substitute("warp_product($0, $1, thread, $2, $3)", shared[0],
                                    shared[i + 1], sum, BitsOf(factors)));
      }
    }
    k.Barrier();
  }

  void PublishToWarpGroups(KernelBuilder& /*k*/) const override {}

  void Start(KernelBuilder& k, std::span<const WarpGroupProduct> products) const override {
    k.Declare(kEmulation);
    std::vector<std::string> lefts;
    for (const WarpGroupProduct& product : products) {
      const auto* held = std::get_if<LeftFragment>(&product.left);
      lefts.push_back(held != nullptr ? Share(k, std::ssize(lefts), *held) + ", (uint2)(0)"
                                      : "0, " + Print(k, std::get<MatrixDescriptor>(product.left)));
    }
    const bool has_shared = std::holds_alternative<LeftFragment>(products[0].left);
    if (has_shared) k.Barrier();
    for (size_t i = 0; i < products.size(); ++i) {
      const WarpGroupProduct& product = products[i];
      const std::string right = Print(k, product.right);
      for (size_t sum = 0; sum < kLanes * product.sums.size(); ++sum) {
        Accumulate(k, product.sums[sum / kLanes][sum % kLanes], product.adds,
                   absl::Substitute("group_product(shared_int, $0, $1, $2, thread, $3, $4)",
                                    lefts[i], right, product.has_rows_of_depth ? 1 : 0, sum,
                                    BitsOf(product.factors)));
      }
    }
    if (has_shared) k.Barrier();
  }

  void AwaitProducts(KernelBuilder& /*k*/, int /*pending*/,
                     std::span<const SumFragment> /*sums*/) const override {}

  Expr PackHalves(KernelBuilder& k, const Expr& low, const Expr& high) const override {
    k.Declare(kEmulation);
    return k.Instantiate({"pack_halves($0, $1)"}, ValueType::kInt, {low, high});
  }

  Expr Exp(KernelBuilder& k, const Expr& x) const override { return k.Apply(ScalarOp::kExp, {x}); }

  void AddDotProduct(KernelBuilder& k, const Expr& sum, const Expr& left,
                     const Expr& right) const override {
    k.Declare(kEmulation);
    Accumulate(k, sum, true, absl::Substitute("dot_of_words($0, $1, 8)", left.text, right.text));
  }
};

}  // namespace

const Ptx& EmulatedPtx() {
  static const Emulated kPtx;
  return kPtx;
}

}  // namespace kiln
