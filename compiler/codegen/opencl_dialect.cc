#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "compiler/codegen/dialect.h"

namespace kiln {
namespace {

using enum ScalarOp;

// Denormal halves are multiples of 2^-24. Others lose 13 bits, with ties to even.
constexpr char kRoundToHalfText[] =
    "fabs($0) < 0x1p-14f ? rint($0 * 0x1p24f) * 0x1p-24f : fabs($0) < 65520.0f ? "
    "as_float((as_uint($0) + 0xfffu + (as_uint($0) >> 13 & 1u)) & 0xffffe000u) : $0 * INFINITY";

// As a ulong. The two tests keep the division defined.
#define KILN_PAIR_QUOTIENT                                                              \
  "(($2 | $3) == 0 ? 0ul : ($2 & $3) == -1 ? 0ul - as_ulong(upsample($1, (uint)$0)) : " \
  "as_ulong(upsample($1, (uint)$0) / upsample($3, (uint)$2)))"

Formula FloatFormula(ScalarOp op) {
  // clang-format off
  switch (op) {
    case kAbs: return {"fabs($0)", true};
    case kRound: return {"rint($0)", true};
    case kSqrt: return {"sqrt($0)", true};
    case kExp: return {"exp($0)", true};
    case kExpm1: return {"expm1($0)", true};
    case kLog: return {"log($0)", true};
    case kLog1p: return {"log1p($0)", true};
    case kSin: return {"sin($0)", true};
    case kCos: return {"cos($0)", true};
    case kTan: return {"tan($0)", true};
    case kRsqrt: return {"rsqrt($0)", true};
    case kAsin: return {"asin($0)", true};
    case kAcos: return {"acos($0)", true};
    case kAtan: return {"atan($0)", true};
    case kTanh: return {"tanh($0)", true};
    case kErf: return {"erf($0)", true};
    case kRoundToHalf: return {kRoundToHalfText};
    case kIsNan: return {"isnan($0)"};
    case kFloatBits: return {"as_int($0)"};
    case kToInt: return {"isnan($0) ? 0 : convert_int_sat($0)"};
    case kRem: return {"fmod($0, $1)"};
    case kMin: return {"select($0, $1, ($1 < $0) | ($1 != $1))", true};
    case kMax: return {"select($0, $1, ($0 < $1) | ($1 != $1))", true};
    case kPow: return {"pow($0, $1)"};
    case kAtan2: return {"atan2($0, $1)"};
    default: return CommonFormula(op, ValueType::kFloat);
  }
  // clang-format on
}

// Signed overflow is undefined in OpenCL C, so what may wrap is computed unsigned.
Formula IntFormula(ScalarOp op, ValueType type) {
  // clang-format off
  switch (op) {
    case kNeg: return {"as_int(0u - as_uint($0))"};
    case kAbs: return {"as_int(abs($0))"};
    case kSign: return {"clamp($0, -1, 1)"};
    case kToFloat: return {"(float)$0"};
    case kAdd: return {"as_int(as_uint($0) + as_uint($1))"};
    case kSub: return {"as_int(as_uint($0) - as_uint($1))"};
    case kMul: return {"as_int(as_uint($0) * as_uint($1))"};
    case kDiv: return {"$1 == 0 ? 0 : $1 == -1 ? as_int(0u - as_uint($0)) : $0 / $1"};
    case kRem: return {"$1 == 0 ? 0 : $1 == -1 ? 0 : $0 % $1"};
    case kRoundedProduct: return {"as_int((uint)(((long)$0 * (long)$1 + 0x40000000) >> 31))"};
    case kRoundedShift: return {"as_int(((abs($0) + (1u << ($1 & 31) >> 1)) >> ($1 & 31)) * ($0 < 0 ? ~0u : 1u))"};
    case kMulHigh: return {"as_int(mul_hi((uint)$0, (uint)$1))"};
    case kPairToFloat: return {"convert_float_rte(upsample($1, (uint)$0))"};
    case kPairDivLow: return {"as_int((uint)" KILN_PAIR_QUOTIENT ")"};
    case kPairDivHigh: return {"as_int((uint)(" KILN_PAIR_QUOTIENT " >> 32))"};
    default: return CommonFormula(op, type);
  }
  // clang-format on
}

std::string ElementName(DataType storage) {
  if (storage == DataType::kFloat16) return "half";
  if (storage == DataType::kUint8) return "uchar";
  return storage == DataType::kFloat32 ? "float" : "int";
}

// NVIDIA's compiler has arithmetic on halves, but no convert_ function for them.
std::string CastLanes(const char* type, int lanes, const std::string& variable) {
  return absl::Substitute(lanes == 1 ? "($0)$1" : "($04)(($0)$1.x, ($0)$1.y, ($0)$1.z, ($0)$1.w)",
                          type, variable);
}

std::string Qualifiers(BufferRole buffer) {
  const bool is_read_only = buffer == BufferRole::kConstants || buffer == BufferRole::kInputs;
  return is_read_only ? "__global const" : "__global";
}

std::string Element(const TensorArgument& tensor, const std::string& position, int lanes) {
  if (lanes == 1) return absl::Substitute("t$0[$1]", tensor.number, position);
  return absl::Substitute("(($0 $14*)t$2)[$3]", Qualifiers(tensor.buffer),
                          ElementName(tensor.storage), tensor.number, position);
}

std::string Parameter(const TensorArgument& tensor) {
  if (tensor.type == StorageType::kBuffer) {
    const char* restriction = tensor.buffer == BufferRole::kConstants ? "restrict " : "";
    return absl::StrCat(Qualifiers(tensor.buffer), " uint* ", restriction, tensor.object);
  }
  return absl::StrCat(tensor.is_written ? "__write_only " : "__read_only ",
                      tensor.type == StorageType::kTexture ? "image2d_t " : "image1d_buffer_t ",
                      tensor.object);
}

std::string TexelPosition(const std::string& x, const std::string& y) {
  return y.empty() ? absl::StrCat("(int)(", x, ")") : absl::StrCat("(int2)(", x, ", ", y, ")");
}

class OpenCl : public Dialect {
 public:
  std::string TypeName(ValueType type, int lanes) const override {
    return absl::StrCat(type == ValueType::kFloat ? "float" : "int", lanes == 1 ? "" : "4");
  }

  std::string Vector(ValueType type, const std::string& values) const override {
    return absl::StrCat("(", TypeName(type, kLanes), ")(", values, ")");
  }

  std::string Cast(ValueType type, int lanes, const std::string& value) const override {
    return absl::StrCat("convert_", TypeName(type, lanes), "(", value, ")");
  }

  std::string Reinterpret(ValueType type, int lanes, const std::string& value) const override {
    return absl::StrCat("as_", TypeName(type, lanes), "(", value, ")");
  }

  std::string DeclareHalves(const std::string& name, int lanes,
                            const std::string& value) const override {
    return absl::StrCat(lanes == 1 ? "half " : "half4 ", name, " = ",
                        CastLanes("half", lanes, value), ";");
  }

  std::string FromHalves(int lanes, const std::string& value) const override {
    return CastLanes("float", lanes, value);
  }

  std::string FloatFromBits(uint32_t bits) const override {
    return absl::StrCat("as_float(0x", absl::Hex(bits), "u)");
  }

  Formula FromBfloat16() const override { return {"as_float(as_uint($0) << 16)"}; }

  Formula FormulaFor(ScalarOp op, ValueType type) const override {
    return type == ValueType::kFloat ? FloatFormula(op) : IntFormula(op, type);
  }

  std::string Unsigned(const std::string& index, char op, int64_t divisor) const override {
    return absl::Substitute("(int)((uint)($0) $1 $2u)", index, op, divisor);
  }

  std::string Select(const std::vector<std::string>& clauses, const std::string& yes,
                     const std::string& no, int lanes, bool /*may_become_halves*/) const override {
    return absl::Substitute("select($0, $1, ($2)(-(($3))))", no, yes,
                            TypeName(ValueType::kInt, lanes), absl::StrJoin(clauses, ") & ("));
  }

  Formula Opaque() const override { return {}; }

  Formula FiniteOr() const override { return {"select($1, $0, isfinite($0))", true}; }

  // vload_half and its kin need no cl_khr_fp16.
  std::string Load(const TensorArgument& tensor, const std::string& position,
                   int lanes) const override {
    if (tensor.loads_halves)
      return Cast(ValueType::kFloat, lanes, Element(tensor, position, lanes));
    if (tensor.storage == DataType::kUint8)
      return Cast(ValueType::kInt, lanes, Element(tensor, position, lanes));
    if (tensor.storage != DataType::kFloat16) return Element(tensor, position, lanes);
    return absl::Substitute("$0($1, t$2)", lanes == 1 ? "vload_half" : "vloada_half4", position,
                            tensor.number);
  }

  std::string LoadWords(const TensorArgument& tensor, const std::string& position,
                        int lanes) const override {
    return absl::Substitute("((__global const $0*)t$1)[$2]", TypeName(ValueType::kInt, lanes),
                            tensor.number, position);
  }

  std::string Store(const TensorArgument& tensor, const std::string& position, int lanes,
                    const std::string& value) const override {
    if (tensor.storage == DataType::kFloat16) {
      return absl::Substitute("$0($1, $2, t$3);",
                              lanes == 1 ? "vstore_half_rte" : "vstorea_half4_rte", value, position,
                              tensor.number);
    }
    const std::string bytes =
        absl::StrCat(lanes == 1 ? "convert_uchar(" : "convert_uchar4(", value, ")");
    return absl::StrCat(Element(tensor, position, lanes), " = ",
                        tensor.storage == DataType::kUint8 ? bytes : value, ";");
  }

  std::string LoadTexel(const TensorArgument& tensor, const std::string& x,
                        const std::string& y) const override {
    const std::string arguments = absl::StrCat("(", tensor.object, ", ", TexelPosition(x, y), ")");
    return tensor.loads_halves ? Cast(ValueType::kFloat, kLanes, "read_imageh" + arguments)
                               : "read_imagef" + arguments;
  }

  std::string StoreTexel(const TensorArgument& tensor, const std::string& x, const std::string& y,
                         const std::string& value) const override {
    return absl::Substitute("write_imagef($0, $1, $2);", tensor.object, TexelPosition(x, y), value);
  }

  Formula RoundToHalves() const override {
    return {"select(as_float4((as_uint4($0) + 0x1000u) & 0xffffe000u), $0, isnan($0))", true};
  }

  std::string Barrier() const override { return "barrier(CLK_LOCAL_MEM_FENCE);"; }

  // OpenCL tells a subgroup's size only after a build, so only NVIDIA's warps are used.
  std::string Shuffle(const std::string& variable, ValueType type, int lanes,
                      int mask) const override {
    std::string statements;
    for (int lane = 0; lane < lanes; ++lane) {
      absl::SubstituteAndAppend(
          &statements, R"(asm volatile("shfl.sync.bfly.b32 %0, %0, $0, 31, -1;" : "+$1"($2));)",
          mask, type == ValueType::kFloat ? "f" : "r",
          lanes == 1 ? variable : variable + "." + "xyzw"[lane]);
    }
    return statements;
  }

  std::string UnrollHint(int64_t times, int64_t /*count*/) const override {
    return absl::StrCat("#pragma unroll ", times);
  }

  std::string Source(const KernelParts& parts) const override {
    std::vector<std::string> parameters;
    for (const int tensor : parts.bindings) parameters.push_back(Parameter(parts.tensors[tensor]));
    // The driver has no option for the target that warp groups need, but heeds it here.
    std::string declarations = parts.has_warp_groups ? "  asm volatile(\".target sm_90a\");\n" : "";
    for (const TensorArgument& tensor : parts.tensors) {
      parameters.push_back(absl::StrCat("int o", tensor.number));
      if (tensor.type != StorageType::kBuffer) continue;
      absl::SubstituteAndAppend(&declarations, "  $0 $1* t$2 = ($0 $1*)($3 + o$2);\n",
                                Qualifiers(tensor.buffer), ElementName(tensor.storage),
                                tensor.number, tensor.object);
    }
    for (const std::string& array : parts.shared_arrays) {
      absl::StrAppend(&declarations, "  __local ", array,
                      parts.has_warp_groups ? " __attribute__((aligned(1024)));\n" : ";\n");
    }
    const std::string group_size =
        absl::Substitute(" __attribute__((reqd_work_group_size($0, 1, 1)))", parts.threads);
    return absl::Substitute(
        R"($6$7__kernel$0
void $1($2) {
$3  $5 int thread = get_local_id(0);
  const int group_x = get_group_id(0), group_y = get_group_id(1);
$4}
)",
        parts.states_threads ? group_size : "", parts.name, absl::StrJoin(parameters, ", "),
        declarations, parts.body, parts.hides_thread ? "volatile" : "const",
        parts.has_half_arithmetic ? "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n" : "",
        absl::StrJoin(parts.declarations, ""));
  }
};

// As kToInt does, it saturates and gives 0 for NaN.
constexpr Helper kPtxRounding = {R"(#ifndef PTX_ROUNDING
#define PTX_ROUNDING
inline int rounded(float x) { int n; asm("cvt.rni.s32.f32 %0, %1;" : "=r"(n) : "f"(x)); return n; }
#endif
)"};

class OpenClWithPtx final : public OpenCl {
 public:
  Formula RoundToInt() const override { return {"rounded($0)", false, &kPtxRounding}; }
};

}  // namespace

const Dialect& OpenClDialect(bool takes_ptx) {
  static const OpenCl kPlain;
  static const OpenClWithPtx kWithPtx;
  return takes_ptx ? kWithPtx : kPlain;
}

}  // namespace kiln
