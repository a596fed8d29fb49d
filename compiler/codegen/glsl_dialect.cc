#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "compiler/codegen/dialect.h"
#include "compiler/codegen/glsl_arguments.h"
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

// Threads are numbered by their subgroups where those matter, since no API ties the two together.
std::string MainStart(const KernelParts& parts) {
  return absl::Substitute(R"(void main() {
  int thread = int($0);
  int group_x = int(gl_WorkGroupID.x), group_y = int(gl_WorkGroupID.y);
)",
                          parts.has_subgroups
                              ? "gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID"
                              : "gl_LocalInvocationID.x");
}

// An image buffer has no `y`.
std::string GlslTexel(const std::string& x, const std::string& y) {
  return y.empty() ? x : absl::StrCat("ivec2(", x, ", ", y, ")");
}

class Glsl final : public Dialect {
 public:
  Glsl(Backend backend, bool may_meet_nvidia)
      : backend_(backend), may_meet_nvidia_(may_meet_nvidia) {}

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

  std::string Reinterpret(ValueType type, int /*lanes*/, const std::string& value) const override {
    return absl::StrCat(type == ValueType::kFloat ? "intBitsToFloat(" : "floatBitsToInt(", value,
                        ")");
  }

  std::string DeclareHalves(const std::string& name, int lanes,
                            const std::string& value) const override {
    if (is_vulkan()) {
      return absl::Substitute("$0 $1 = $0($2);", lanes == 1 ? "float16_t" : "f16vec4", name, value);
    }
    return absl::StrCat("mediump ", TypeName(ValueType::kFloat, lanes), " ", name, " = ", value,
                        ";");
  }

  // On OpenGL ES an operation has the precision of its widest operand.
  std::string FromHalves(int lanes, const std::string& value) const override {
    return is_vulkan() ? Cast(ValueType::kFloat, lanes, value) : value;
  }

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
    if (may_become_halves && may_meet_nvidia_ && !is_vulkan())
      return absl::StrCat("(", absl::StrJoin(clauses, " && "), ") ? ", yes, " : ", no);
    return absl::Substitute("mix($0, $1, $2($3))", no, yes, lanes == 1 ? "bool" : "bvec4",
                            absl::StrJoin(clauses, " && "));
  }

  Formula Opaque() const override { return {"opaque($0)", true}; }

  Formula FiniteOr() const override { return {"mix(mix($0, $1, isnan($0)), $1, isinf($0))", true}; }

  std::string Load(const TensorArgument& tensor, const std::string& position,
                   int lanes) const override {
    const char* form = "$3($0_get$4(OFFSET($1), $2))";
    if (tensor.storage == DataType::kFloat16) {
      form = lanes == 1
                 ? "unpackHalf2x16($0_get1(OFFSET($1), SHIFTED(($2) >> 1)) >> (16 * (($2) & 1))).x"
                 : "from_halves($0_get2(OFFSET($1), $2))";
    } else if (tensor.storage == DataType::kUint8) {
      form = lanes == 1
                 ? "int(($0_get1(OFFSET($1), SHIFTED(($2) >> 2)) >> (8 * (($2) & 3))) & 255u)"
                 : "ivec4((uvec4($0_get1(OFFSET($1), $2)) >> uvec4(0, 8, 16, 24)) & 255u)";
    }
    const std::string conversion =
        tensor.storage == DataType::kInt32 ? TypeName(ValueType::kInt, lanes) : "uintBitsToFloat";
    return absl::Substitute(absl::string_view(form), tensor.object, tensor.number, position,
                            conversion, lanes);
  }

  std::string LoadWords(const TensorArgument& tensor, const std::string& position,
                        int lanes) const override {
    return absl::Substitute("$0($1_get$2(OFFSET($3), $4))", TypeName(ValueType::kInt, lanes),
                            tensor.object, lanes, tensor.number, position);
  }

  std::string Store(const TensorArgument& tensor, const std::string& position, int lanes,
                    const std::string& value) const override {
    std::string words = absl::StrCat(GlslWords(lanes), "(", value, ")");
    if (tensor.storage == DataType::kFloat32) {
      words = absl::StrCat("floatBitsToUint(", value, ")");
    } else if (tensor.storage == DataType::kFloat16) {
      words = lanes == 1 ? absl::StrCat("to_halves(vec4(", value, ")).x")
                         : absl::StrCat("to_halves(", value, ")");
    } else if (tensor.storage == DataType::kUint8 && lanes > 1) {
      words = absl::StrCat("to_bytes(", words, ")");
    }
    if (const int bits = 8 * lanes * SizeOf(tensor.storage); bits < 32) {
      return absl::Substitute("$0_put(OFFSET($1), $2, $3, $4);", tensor.object, tensor.number,
                              position, bits, words);
    }
    return absl::Substitute("$0_set$1(OFFSET($2), $3, $4);", tensor.object,
                            WordsOf(tensor.storage, lanes), tensor.number, position, words);
  }

  std::string LoadTexel(const TensorArgument& tensor, const std::string& x,
                        const std::string& y) const override {
    if (tensor.type == StorageType::kExternalTexture)
      return absl::StrCat(tensor.object, "_texel(", GlslTexel(x, y), ")");
    return absl::Substitute("texelFetch($0, $1$2)", tensor.object, GlslTexel(x, y),
                            y.empty() ? "" : ", 0");
  }

  std::string StoreTexel(const TensorArgument& tensor, const std::string& x, const std::string& y,
                         const std::string& value) const override {
    return absl::Substitute("imageStore($0, $1, $2);", tensor.object, GlslTexel(x, y), value);
  }

  Formula RoundToHalves() const override { return {"round_to_halves($0)", true}; }

  std::string Barrier() const override { return "memoryBarrierShared(); barrier();"; }

  std::string Shuffle(const std::string& variable, ValueType /*type*/, int /*lanes*/,
                      int mask) const override {
    return absl::Substitute("$0 = subgroupShuffleXor($0, $1u);", variable, mask);
  }

  std::string UnrollHint(int64_t times, int64_t count) const override {
    if (!is_vulkan() || (times > 1 && times < count)) return "";
    return times == 1 ? "[[dont_unroll]]" : "[[unroll]]";
  }

  bool UnrollsOnlyWholeLoops() const override { return is_vulkan(); }

  std::string Source(const KernelParts& parts) const override {
    std::string source = absl::StrCat(Preamble(parts), kOpaqueFunctions,
                                      may_meet_nvidia_ ? kHiddenShifts : kPlainShifts,
                                      DeclareGlslArguments(parts, backend_));
    const auto takes_bytes = [](const TensorArgument& tensor) {
      return tensor.is_written && tensor.storage == DataType::kUint8;
    };
    if (std::ranges::any_of(parts.tensors, takes_bytes)) source += kByteFunction;
    if (parts.has_cooperative_matrices ||
        std::ranges::count(parts.tensors, DataType::kFloat16, &TensorArgument::storage) > 0) {
      source += kHalfFunctions;
    }
    for (const std::string& declaration : parts.declarations) source += declaration;
    for (const std::string& array : parts.shared_arrays) {
      absl::StrAppend(&source, "shared ", array, ";\n");
    }
    return absl::StrCat(source, MainStart(parts), parts.body, "}\n");
  }

  std::string Options(const KernelParts& parts) const override {
    return is_vulkan() && parts.has_subgroups ? kFullSubgroups : "";
  }

 private:
  bool is_vulkan() const { return backend_ == Backend::kVulkan; }

  std::string Preamble(const KernelParts& parts) const {
    std::string text = is_vulkan() ? "#version 450\n" : "#version 310 es\n";
    const auto require = [&](bool is_needed, const char* extension) {
      if (is_needed) absl::StrAppend(&text, "#extension GL_", extension, " : require\n");
    };
    require(is_vulkan(), "EXT_control_flow_attributes");
    require(is_vulkan(), "EXT_samplerless_texture_functions");
    require(is_vulkan() && parts.has_half_arithmetic,
            "EXT_shader_explicit_arithmetic_types_float16");
    require(
        std::ranges::count(parts.tensors, StorageType::kExternalTexture, &TensorArgument::type) > 0,
        "OES_EGL_image_external_essl3");
    require(parts.has_subgroups, "KHR_shader_subgroup_basic");
    require(parts.has_subgroups, "KHR_shader_subgroup_shuffle");
    require(absl::StrContains(absl::StrJoin(parts.declarations, ""), "spirv_"),
            "EXT_spirv_intrinsics");
    require(parts.has_cooperative_matrices, "KHR_memory_scope_semantics");
    if (parts.has_cooperative_matrices) text += "#pragma use_vulkan_memory_model\n";
    return absl::StrCat(
        text, "precision highp float;\nprecision highp int;\nlayout(local_size_x = ", parts.threads,
        ") in;\n");
  }

  Backend backend_;
  bool may_meet_nvidia_;
};

}  // namespace

const Dialect& GlslDialect(Backend backend, const DriverFaults& faults) {
  static const std::array kForOpenGl = {Glsl(Backend::kOpenGl, false),
                                        Glsl(Backend::kOpenGl, true)};
  static const std::array kForVulkan = {Glsl(Backend::kVulkan, false),
                                        Glsl(Backend::kVulkan, true)};
  return (backend == Backend::kVulkan ? kForVulkan : kForOpenGl)[faults.nvidia_glsl ? 1 : 0];
}

}  // namespace kiln
