#include "compiler/codegen/glsl_arguments.h"

#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"

namespace kiln {
namespace {

// Other threads may be writing the rest of the word.
constexpr char kNarrowStore[] = R"(void $0_put(int o, int i, int bits, uint v) {
  int word = o + SHIFTED(i >> (bits == 8 ? 2 : 1)), shift = ((i & 3) * bits) & 31;
  uint mask = ((1u << bits) - 1u) << shift;
  atomicAnd($0$1[word], ~mask);
  atomicOr($0$1[word], (v << shift) & mask);
}
)";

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
  std::string source =
      absl::Substitute("$0 $1_get$2(int o, int i) { return $0($3); }\n", GlslWords(count), buffer,
                       count, absl::StrJoin(elements, ", "));
  if (!is_written) return source;
  return source + absl::Substitute("void $0_set$1(int o, int i, $2 v) { $3}\n", buffer, count,
                                   GlslWords(count), stores);
}

// It keeps to texture(), the call that apps make on a camera's YUV image and drivers are tested on.
constexpr char kExternalTexture[] = R"(layout(binding = $0) uniform highp samplerExternalOES $1;
uniform highp vec2 $2$0;
vec4 $1_texel(ivec2 at) { return texture($1, (vec2(at) + 0.5) * $2$0); }
)";

std::string Image(const TensorArgument& tensor, uint32_t binding, Backend backend) {
  if (tensor.type == StorageType::kExternalTexture)
    return absl::Substitute(kExternalTexture, binding, tensor.object, kTexelSizeUniform);
  const char* shape = tensor.type == StorageType::kTexture ? "2D" : "Buffer";
  if (!tensor.is_written) {
    return absl::Substitute("layout(binding = $0) uniform $1 $2$3 $4;\n", binding,
                            tensor.loads_halves ? "mediump" : "highp",
                            backend == Backend::kVulkan ? "texture" : "sampler", shape,
                            tensor.object);
  }
  const char* format = tensor.storage == DataType::kUint8     ? "rgba8"
                       : tensor.storage == DataType::kFloat16 ? "rgba16f"
                                                              : "rgba32f";
  return absl::Substitute("layout(binding = $0, $1) uniform highp writeonly image$2 $3;\n", binding,
                          format, shape, tensor.object);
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
          is_written || parts.faults.mali_read_only_blocks ? "" : "readonly ", GlslWords(width),
          object, width);
    }
    source += Accessors(object, width, count, is_written);
  }
  return has_narrow_stores ? source + absl::Substitute(kNarrowStore, object, 1) : source;
}

// Vulkan counts a binding once, however often it is declared.
size_t SpareBlocks(const KernelParts& parts, Backend backend) {
  if (backend == Backend::kVulkan) return SIZE_MAX;
  size_t spare = parts.limits.bindings;
  for (const int number : parts.bindings) {
    const TensorArgument& tensor = parts.tensors[number];
    if (spare > 0 && (tensor.type == StorageType::kBuffer || tensor.is_written)) --spare;
  }
  return spare;
}

std::string Scalars(const KernelParts& parts, Backend backend) {
  const size_t count = parts.tensors.size();
  if (count == 0) return "";
  if (backend == Backend::kVulkan && count > kMostPushedScalars) {
    // In a uniform block, each element of an array takes a whole vector.
    return absl::Substitute(
        "layout(std140, binding = $0) uniform Scalars { ivec4 o[$1]; };\n"
        "#define OFFSET(n) o[n / 4][n % 4]\n",
        parts.bindings.size(), (count + kLanes - 1) / kLanes);
  }
  const char* form = backend == Backend::kVulkan
                         ? "layout(push_constant) uniform Scalars { int o[$0]; };\n"
                         : "layout(location = 0) uniform int o[$0];\n";
  return absl::Substitute(absl::string_view(form), count) + "#define OFFSET(n) o[n]\n";
}

}  // namespace

std::string GlslWords(int count) { return count == 1 ? "uint" : absl::StrCat("uvec", count); }

std::string DeclareGlslArguments(const KernelParts& parts, Backend backend) {
  std::string source = Scalars(parts, backend);
  size_t spare_blocks = SpareBlocks(parts, backend);
  BindingCounts counts;
  for (uint32_t position = 0; position < parts.bindings.size(); ++position) {
    const TensorArgument& tensor = parts.tensors[parts.bindings[position]];
    const uint32_t among_its_kind = counts.Add(tensor.type, tensor.is_written);
    const uint32_t binding = backend == Backend::kVulkan ? position : among_its_kind;
    source += tensor.type == StorageType::kBuffer
                  ? Blocks(parts, tensor.object, binding, spare_blocks)
                  : Image(tensor, binding, backend);
  }
  return source;
}

}  // namespace kiln
