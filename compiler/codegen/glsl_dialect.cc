#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "compiler/codegen/dialect.h"
#include "compiler/codegen/glsl_formulas.h"

namespace kiln {
namespace {

// Drivers simplify as if every float were finite and exact: x - x and x * 0 become 0. They cannot
// see through this. A grid has one layer, so the bits stay as they are.
constexpr char kOpaqueFunctions[] = R"(int opaque(int x) { return x | int(gl_WorkGroupID.z); }
ivec4 opaque(ivec4 x) { return x | int(gl_WorkGroupID.z); }
float opaque(float x) { return uintBitsToFloat(floatBitsToUint(x) | gl_WorkGroupID.z); }
vec4 opaque(vec4 x) { return uintBitsToFloat(floatBitsToUint(x) | gl_WorkGroupID.z); }
)";

// Every right shift and quotient that may be added to something passes through SHIFTED. NVIDIA's
// driver 580 turns (x >> n) + a into one instruction, IMAD.HI, and then sometimes takes
// (x >> n) + b for the same value.
constexpr char kHiddenShifts[] = "#define SHIFTED(x) opaque(x)\n";
constexpr char kPlainShifts[] = "#define SHIFTED(x) (x)\n";

// packHalf2x16 may round either way, and Mesa truncates, so the value is rounded first.
constexpr char kHalfFunctions[] = R"(vec4 from_halves(uvec2 h) {
  return vec4(unpackHalf2x16(h.x), unpackHalf2x16(h.y));
}
vec4 round_to_halves(vec4 v) {
  return mix(uintBitsToFloat((floatBitsToUint(v) + 0x1000u) & 0xffffe000u), v, isnan(v));
}
uvec2 to_halves(vec4 v) {
  v = round_to_halves(v);
  return uvec2(packHalf2x16(v.xy), packHalf2x16(v.zw));
}
)";

constexpr char kByteFunction[] =
    "uint to_bytes(uvec4 v) { return v.x | v.y << 8 | v.z << 16 | v.w << 24; }\n";

// Other threads may be writing the rest of the word.
constexpr char kNarrowStore[] = R"(void $0_put(int o, int i, int bits, uint v) {
  int word = o + SHIFTED(i >> (bits == 8 ? 2 : 1)), shift = ((i & 3) * bits) & 31;
  uint mask = ((1u << bits) - 1u) << shift;
  atomicAnd($0$1[word], ~mask);
  atomicOr($0$1[word], (v << shift) & mask);
}
)";

constexpr char kMainStart[] = R"(void main() {
  int thread = int(gl_LocalInvocationID.x);
  int group_x = int(gl_WorkGroupID.x), group_y = int(gl_WorkGroupID.y);
)";

std::string Words(int count) { return count == 1 ? "uint" : absl::StrCat("uvec", count); }

// Words `first` to `first + count` of the vector `v`.
std::string Swizzle(int first, int count) {
  return "v." + std::string("xyzw").substr(first, count);
}

// The functions that get and set item `i`, of `count` words, of the tensor at word `o`. The block's
// elements have `width` words, which is no more than `count`.
std::string Accessors(const std::string& buffer, int width, int count, bool is_written) {
  std::vector<std::string> elements;
  std::string stores;
  const std::string start = width == 1 ? "o" : absl::StrCat("SHIFTED(o >> ", width / 2, ")");
  for (int part = 0; part < count / width; ++part) {
    elements.push_back(
        absl::Substitute("$0$1[$2 + i * $3 + $4]", buffer, width, start, count / width, part));
    absl::StrAppend(&stores, elements.back(), " = ",
                    count == width ? "v" : Swizzle(part * width, width), "; ");
  }
  std::string source = absl::Substitute("$0 $1_get$2(int o, int i) { return $0($3); }\n",
                                        Words(count), buffer, count, absl::StrJoin(elements, ", "));
  if (!is_written) return source;
  return source + absl::Substitute("void $0_set$1(int o, int i, $2 v) { $3}\n", buffer, count,
                                   Words(count), stores);
}

std::string Texture(const TensorArgument& tensor, uint32_t binding) {
  if (!tensor.is_written) {
    return absl::Substitute("layout(binding = $0) uniform $1 sampler2D $2;\n", binding,
                            tensor.loads_halves ? "mediump" : "highp", tensor.object);
  }
  const char* format = tensor.storage == DataType::kUint8     ? "rgba8"
                       : tensor.storage == DataType::kFloat16 ? "rgba16f"
                                                              : "rgba32f";
  return absl::Substitute("layout(binding = $0, $1) uniform highp writeonly image2D $2;\n", binding,
                          format, tensor.object);
}

// A block has one element type, and taking part of an element is slow to read and racy to write.
// So a buffer is declared once for each width of access. Where the device allows too few blocks for
// that, a narrower one stands in.
std::string Blocks(const KernelParts& parts, const std::string& object, uint32_t binding,
                   size_t& spare_blocks) {
  std::set<int> widths;
  bool is_written = false;
  bool has_narrow_stores = false;
  for (const TensorArgument& tensor : parts.tensors) {
    if (tensor.object != object) continue;
    widths.insert(tensor.widths.begin(), tensor.widths.end());
    is_written |= tensor.is_written;
    has_narrow_stores |= tensor.has_narrow_stores;
  }
  std::string source;
  int width = 0;
  for (const int count : widths) {
    if (width == 0 || spare_blocks > 0) {
      if (width != 0) --spare_blocks;
      width = count;
      absl::SubstituteAndAppend(
          &source, "layout(std430, binding = $0) $1buffer Block$0_$4 { $2 $3$4[]; };\n", binding,
          is_written ? "" : "readonly ", Words(width), object, width);
    }
    source += Accessors(object, width, count, is_written);
  }
  return has_narrow_stores ? source + absl::Substitute(kNarrowStore, object, 1) : source;
}

std::string Objects(const KernelParts& parts) {
  size_t spare_blocks = parts.limits.bindings;
  for (const int number : parts.bindings) {
    const TensorArgument& tensor = parts.tensors[number];
    if (spare_blocks > 0 && (tensor.type == StorageType::kBuffer || tensor.is_written))
      --spare_blocks;
  }
  std::string source;
  BindingCounts counts;
  for (const int number : parts.bindings) {
    const TensorArgument& tensor = parts.tensors[number];
    const uint32_t binding = counts.Add(tensor.type, tensor.is_written);
    source += tensor.type == StorageType::kBuffer
                  ? Blocks(parts, tensor.object, binding, spare_blocks)
                  : Texture(tensor, binding);
  }
  return source;
}

class Glsl final : public Dialect {
 public:
  explicit Glsl(bool may_meet_nvidia) : may_meet_nvidia_(may_meet_nvidia) {}

  std::string TypeName(ValueType type, int lanes) const override {
    if (type == ValueType::kFloat) return lanes == 1 ? "float" : "vec4";
    return lanes == 1 ? "int" : "ivec4";
  }

  std::string Vector(ValueType type, const std::string& values) const override {
    return absl::StrCat(TypeName(type, kLanes), "(", values, ")");
  }

  std::string Cast(ValueType type, int lanes, const std::string& value) const override {
    return absl::StrCat(TypeName(type, lanes), "(", value, ")");
  }

  std::string DeclareHalves(const std::string& name, int lanes,
                            const std::string& value) const override {
    return absl::StrCat("mediump ", TypeName(ValueType::kFloat, lanes), " ", name, " = ", value,
                        ";");
  }

  // An operation has the precision of its widest operand.
  std::string FromHalves(int /*lanes*/, const std::string& value) const override { return value; }

  std::string FloatFromBits(uint32_t bits) const override {
    return absl::StrCat("uintBitsToFloat(0x", absl::Hex(bits), "u)");
  }

  Formula FromBfloat16() const override { return {"intBitsToFloat($0 << 16)", true}; }

  Formula FormulaFor(ScalarOp op, ValueType type) const override { return GlslFormula(op, type); }

  std::string Unsigned(const std::string& index, char op, int64_t divisor) const override {
    if (op == '%') return absl::Substitute("int(uint($0) % $1u)", index, divisor);
    return absl::Substitute("SHIFTED(int(uint($0) / $1u))", index, divisor);
  }

  std::string Select(const std::vector<std::string>& clauses, const std::string& yes,
                     const std::string& no, int lanes, bool may_become_halves) const override {
    // NVIDIA's driver 580 gives garbage for a product of mediump values if one comes from mix().
    if (may_become_halves && may_meet_nvidia_)
      return absl::StrCat("(", absl::StrJoin(clauses, " && "), ") ? ", yes, " : ", no);
    return absl::Substitute("mix($0, $1, $2($3))", no, yes, lanes == 1 ? "bool" : "bvec4",
                            absl::StrJoin(clauses, " && "));
  }

  Formula Opaque() const override { return {"opaque($0)", true}; }

  Formula FiniteOr() const override { return {"mix(mix($0, $1, isnan($0)), $1, isinf($0))", true}; }

  std::string Load(const TensorArgument& tensor, const std::string& position,
                   int lanes) const override {
    const char* form = "$3($0_get$4(o[$1], $2))";
    if (tensor.storage == DataType::kFloat16) {
      form = lanes == 1
                 ? "unpackHalf2x16($0_get1(o[$1], SHIFTED(($2) >> 1)) >> (16 * (($2) & 1))).x"
                 : "from_halves($0_get2(o[$1], $2))";
    } else if (tensor.storage == DataType::kUint8) {
      form = lanes == 1 ? "float(($0_get1(o[$1], SHIFTED(($2) >> 2)) >> (8 * (($2) & 3))) & 255u)"
                        : "vec4((uvec4($0_get1(o[$1], $2)) >> uvec4(0, 8, 16, 24)) & 255u)";
    }
    const std::string conversion =
        tensor.storage == DataType::kInt32 ? TypeName(ValueType::kInt, lanes) : "uintBitsToFloat";
    return absl::Substitute(absl::string_view(form), tensor.object, tensor.number, position,
                            conversion, lanes);
  }

  std::string Store(const TensorArgument& tensor, const std::string& position, int lanes,
                    const std::string& value) const override {
    std::string words = absl::StrCat(Words(lanes), "(", value, ")");
    if (tensor.storage == DataType::kFloat32) {
      words = absl::StrCat("floatBitsToUint(", value, ")");
    } else if (tensor.storage == DataType::kFloat16) {
      words = lanes == 1 ? absl::StrCat("to_halves(vec4(", value, ")).x")
                         : absl::StrCat("to_halves(", value, ")");
    } else if (tensor.storage == DataType::kUint8 && lanes > 1) {
      words = absl::StrCat("to_bytes(", words, ")");
    }
    if (const int bits = 8 * lanes * SizeOf(tensor.storage); bits < 32) {
      return absl::Substitute("$0_put(o[$1], $2, $3, $4);", tensor.object, tensor.number, position,
                              bits, words);
    }
    return absl::Substitute("$0_set$1(o[$2], $3, $4);", tensor.object,
                            WordsOf(tensor.storage, lanes), tensor.number, position, words);
  }

  std::string LoadTexel(const TensorArgument& tensor, const std::string& x,
                        const std::string& y) const override {
    return absl::Substitute("texelFetch($0, ivec2($1, $2), 0)", tensor.object, x, y);
  }

  std::string StoreTexel(const TensorArgument& tensor, const std::string& x, const std::string& y,
                         const std::string& value) const override {
    return absl::Substitute("imageStore($0, ivec2($1, $2), $3);", tensor.object, x, y, value);
  }

  Formula RoundToHalves() const override { return {"round_to_halves($0)", true}; }

  std::string Barrier() const override { return "memoryBarrierShared(); barrier();"; }

  std::string UnrollHint(int64_t /*times*/) const override { return ""; }

  std::string Source(const KernelParts& parts) const override {
    std::string source = absl::Substitute(
        "#version 310 es\nprecision highp float;\nprecision highp int;\n"
        "layout(local_size_x = $0) in;\n",
        parts.threads);
    if (!parts.tensors.empty()) {
      absl::StrAppend(&source, "layout(location = 0) uniform int o[", parts.tensors.size(), "];\n");
    }
    absl::StrAppend(&source, kOpaqueFunctions, may_meet_nvidia_ ? kHiddenShifts : kPlainShifts,
                    Objects(parts));
    const auto takes_bytes = [](const TensorArgument& tensor) {
      return tensor.is_written && tensor.storage == DataType::kUint8;
    };
    if (std::ranges::any_of(parts.tensors, takes_bytes)) source += kByteFunction;
    if (std::ranges::count(parts.tensors, DataType::kFloat16, &TensorArgument::storage) > 0) {
      source += kHalfFunctions;
    }
    for (const Helper* helper : parts.helpers) source += helper->source;
    for (const std::string& array : parts.shared_arrays) {
      absl::StrAppend(&source, "shared ", array, ";\n");
    }
    return absl::StrCat(source, kMainStart, parts.body, "}\n");
  }

 private:
  bool may_meet_nvidia_;
};

}  // namespace

const Dialect& GlslDialect(const DriverFaults& faults) {
  static const Glsl kPlain(false);
  static const Glsl kForNvidia(true);
  return faults.nvidia_glsl ? kForNvidia : kPlain;
}

}  // namespace kiln
