#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "compiler/codegen/dialect.h"
#include "compiler/codegen/glsl_formulas.h"

namespace kiln {
namespace {

// packHalf2x16 may round either way, and Mesa truncates, so the value is rounded first.
constexpr char kHalfFunctions[] = R"(vec4 from_halves(uvec2 h) {
  return vec4(unpackHalf2x16(h.x), unpackHalf2x16(h.y));
}
uvec2 to_halves(vec4 v) {
  v = mix(uintBitsToFloat((floatBitsToUint(v) + 0x1000u) & 0xffffe000u), v, isnan(v));
  return uvec2(packHalf2x16(v.xy), packHalf2x16(v.zw));
}
)";

// NVIDIA's driver 580 miscompiles some long kernels that take remainders of the group's number.
// Either of two measures prevents it, and both are taken: no index uses `%`, and the number passes
// through an operation that the driver cannot see through. A grid has one layer, so z is 0.
constexpr char kMainStart[] = R"(void main() {
  int thread = int(gl_LocalInvocationID.x);
  int group_x = int(gl_WorkGroupID.x) | int(gl_WorkGroupID.z), group_y = int(gl_WorkGroupID.y);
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
  for (int part = 0; part < count / width; ++part) {
    elements.push_back(absl::Substitute("$0$1[(o >> $2) + i * $3 + $4]", buffer, width, width / 2,
                                        count / width, part));
    absl::StrAppend(&stores, elements.back(), " = ",
                    count == width ? "v" : Swizzle(part * width, width), "; ");
  }
  std::string source = absl::Substitute("$0 $1_get$2(int o, int i) { return $0($3); }\n",
                                        Words(count), buffer, count, absl::StrJoin(elements, ", "));
  if (!is_written) return source;
  return source + absl::Substitute("void $0_set$1(int o, int i, $2 v) { $3}\n", buffer, count,
                                   Words(count), stores);
}

// A block has one element type, and taking part of an element is slow to read and racy to write.
// So a buffer is declared once for each width of access. Where the device allows too few blocks for
// that, a narrower one stands in.
std::string Blocks(const KernelParts& parts) {
  std::map<BufferRole, std::set<int>> widths;
  std::set<BufferRole> written;
  for (const TensorArgument& tensor : parts.tensors) {
    widths[tensor.buffer].insert(tensor.widths.begin(), tensor.widths.end());
    if (tensor.is_written) written.insert(tensor.buffer);
  }
  size_t spare_blocks =
      parts.limits.bindings - std::min<size_t>(widths.size(), parts.limits.bindings);
  std::string source;
  for (size_t binding = 0; binding < parts.buffers.size(); ++binding) {
    const BufferRole role = parts.buffers[binding];
    const bool is_written = written.contains(role);
    int width = 0;
    for (const int count : widths[role]) {
      if (width == 0 || spare_blocks > 0) {
        if (width != 0) --spare_blocks;
        width = count;
        absl::SubstituteAndAppend(
            &source, "layout(std430, binding = $0) $1buffer Block$0_$4 { $2 $3$4[]; };\n", binding,
            is_written ? "" : "readonly ", Words(width), BufferName(role), width);
      }
      source += Accessors(BufferName(role), width, count, is_written);
    }
  }
  return source;
}

class Glsl final : public Dialect {
 public:
  std::string TypeName(ValueType type, int lanes) const override {
    if (type == ValueType::kFloat) return lanes == 1 ? "float" : "vec4";
    return lanes == 1 ? "int" : "ivec4";
  }

  std::string Vector(ValueType type, const std::string& values) const override {
    return absl::StrCat(TypeName(type, kLanes), "(", values, ")");
  }

  std::string FloatFromBits(uint32_t bits) const override {
    return absl::StrCat("uintBitsToFloat(0x", absl::Hex(bits), "u)");
  }

  Formula FormulaFor(ScalarOp op, ValueType type) const override { return GlslFormula(op, type); }

  std::string Unsigned(const std::string& index, char op, int64_t divisor) const override {
    // See kMainStart.
    if (op == '%') return absl::Substitute("int(uint($0) - uint($0) / $1u * $1u)", index, divisor);
    return absl::Substitute("int(uint($0) / $1u)", index, divisor);
  }

  std::string Select(const std::vector<std::string>& clauses, const std::string& yes,
                     const std::string& no, int lanes) const override {
    return absl::Substitute("mix($0, $1, $2($3))", no, yes, lanes == 1 ? "bool" : "bvec4",
                            absl::StrJoin(clauses, " && "));
  }

  // A grid has one layer, so the bits stay as they are.
  Formula Quotient() const override {
    return {"uintBitsToFloat(floatBitsToUint($0 / $1) | gl_WorkGroupID.z)", true};
  }

  Formula FiniteOr() const override { return {"mix(mix($0, $1, isnan($0)), $1, isinf($0))", true}; }

  std::string Load(const TensorArgument& tensor, const std::string& position,
                   int lanes) const override {
    const char* form = "$3($0_get$4(o[$1], $2))";
    if (tensor.storage == DataType::kFloat16) {
      form = lanes == 1 ? "unpackHalf2x16($0_get1(o[$1], ($2) >> 1) >> (16 * (($2) & 1))).x"
                        : "from_halves($0_get2(o[$1], $2))";
    } else if (tensor.storage == DataType::kUint8) {
      form = lanes == 1 ? "float(($0_get1(o[$1], ($2) >> 2) >> (8 * (($2) & 3))) & 255u)"
                        : "vec4((uvec4($0_get1(o[$1], $2)) >> uvec4(0, 8, 16, 24)) & 255u)";
    }
    const std::string conversion =
        tensor.storage == DataType::kInt32 ? TypeName(ValueType::kInt, lanes) : "uintBitsToFloat";
    return absl::Substitute(absl::string_view(form), BufferName(tensor.buffer), tensor.number,
                            position, conversion, lanes);
  }

  std::string Store(const TensorArgument& tensor, const std::string& position, int lanes,
                    const std::string& value) const override {
    std::string conversion = tensor.storage == DataType::kInt32 ? Words(lanes) : "floatBitsToUint";
    if (tensor.storage == DataType::kFloat16) conversion = "to_halves";
    return absl::Substitute("$0_set$1(o[$2], $3, $4($5));", BufferName(tensor.buffer),
                            WordsOf(tensor.storage, lanes), tensor.number, position, conversion,
                            value);
  }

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
    source += Blocks(parts);
    if (std::ranges::count(parts.tensors, DataType::kFloat16, &TensorArgument::storage) > 0) {
      source += kHalfFunctions;
    }
    for (const Helper* helper : parts.helpers) source += helper->source;
    for (const std::string& array : parts.shared_arrays) {
      absl::StrAppend(&source, "shared ", array, ";\n");
    }
    return absl::StrCat(source, kMainStart, parts.body, "}\n");
  }
};

}  // namespace

const Dialect& GlslDialect() {
  static const Glsl kDialect;
  return kDialect;
}

}  // namespace kiln
