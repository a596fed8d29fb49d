#include <algorithm>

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

std::string Words(int count) { return count == 1 ? "uint" : absl::StrCat("uvec", count); }

// Words `first` to `first + count` of the vector `v`.
std::string Swizzle(int first, int count) {
  return "v." + std::string("xyzw").substr(first, count);
}

// The function that reads `count` words at word `w` of a block whose elements have `width` words.
std::string Getter(const std::string& buffer, int width, int count) {
  const auto element = [&](int i) {
    return absl::Substitute("$0[(w >> $1) + $2]", buffer, width / 2, i);
  };
  std::vector<std::string> parts;
  if (count >= width) {
    for (int i = 0; i < count / width; ++i) parts.push_back(element(i));
  } else {
    for (int i = 0; i < count; ++i) {
      parts.push_back(absl::Substitute("$0[(w & $1) + $2]", element(0), width - 1, i));
    }
  }
  return absl::Substitute("$0 $1_get$2(int w) { return $0($3); }\n", Words(count), buffer, count,
                          absl::StrJoin(parts, ", "));
}

std::string Setter(const std::string& buffer, int width, int count) {
  std::string statements;
  for (int i = 0; i < count / width; ++i) {
    absl::SubstituteAndAppend(&statements, "$0[(w >> $1) + $2] = $3; ", buffer, width / 2, i,
                              count == width ? "v" : Swizzle(i * width, width));
  }
  return absl::Substitute("void $0_set$1(int w, $2 v) { $3}\n", buffer, count, Words(count),
                          statements);
}

// A block has one element type. It is as wide as the kernel's accesses, but no wider than any of
// its stores, since writing part of an element may race with the thread that writes the rest.
std::string Block(const KernelParts& parts, int binding) {
  const BufferRole role = parts.buffers[binding];
  int widest = 1;
  int narrowest_store = kLanes;
  bool is_written = false;
  for (const TensorArgument& tensor : parts.tensors) {
    if (tensor.buffer != role) continue;
    widest = std::max(widest, tensor.widest_access / 4);
    if (tensor.narrowest_store == 0) continue;
    narrowest_store = std::min(narrowest_store, tensor.narrowest_store / 4);
    is_written = true;
  }
  const int width = std::min(widest, narrowest_store);
  const std::string name = BufferName(role);
  std::string block =
      absl::Substitute("layout(std430, binding = $0) $1buffer Block$0 { $2 $3[]; };\n", binding,
                       is_written ? "" : "readonly ", Words(width), name);
  for (int count = 1; count <= widest; count *= 2) {
    block += Getter(name, width, count);
    if (is_written && count >= width) block += Setter(name, width, count);
  }
  return block;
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
    return absl::Substitute("int(uint($0) $1 $2u)", index, op, divisor);
  }

  Formula UnlessNan() const override { return {"mix($0, $1, isnan($0))", true}; }

  std::string Load(const TensorArgument& tensor, const std::string& position,
                   int lanes) const override {
    const char* form = "$3($0_get$4(o[$1] + $4 * ($2)))";
    if (tensor.storage == DataType::kFloat16) {
      form = lanes == 1 ? "unpackHalf2x16($0_get1(o[$1] + (($2) >> 1)))[($2) & 1]"
                        : "from_halves($0_get2(o[$1] + 2 * ($2)))";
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
    return absl::Substitute("$0_set$1(o[$2] + $1 * ($3), $4($5));", BufferName(tensor.buffer),
                            lanes * SizeOf(tensor.storage) / 4, tensor.number, position, conversion,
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
    for (int i = 0; i < std::ssize(parts.buffers); ++i) source += Block(parts, i);
    if (std::ranges::count(parts.tensors, DataType::kFloat16, &TensorArgument::storage) > 0) {
      source += kHalfFunctions;
    }
    for (const Helper* helper : parts.helpers) source += helper->source;
    for (const std::string& array : parts.shared_arrays) {
      absl::StrAppend(&source, "shared ", array, ";\n");
    }
    return absl::StrCat(source, "void main() {\n  int thread = int(gl_LocalInvocationID.x);\n",
                        "  int group_x = int(gl_WorkGroupID.x), group_y = int(gl_WorkGroupID.y);\n",
                        parts.body, "}\n");
  }
};

}  // namespace

const Dialect& GlslDialect() {
  static const Glsl kDialect;
  return kDialect;
}

}  // namespace kiln
