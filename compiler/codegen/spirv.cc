#include "compiler/codegen/spirv.h"

#include <glslang/Public/ResourceLimits.h>
#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>

#include <climits>
#include <map>
#include <spirv-tools/libspirv.hpp>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "plan_format/plan/spirv_module.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// The plan's verifier holds kernels to their own device's limits.
const TBuiltInResource& Unlimited() {
  static const TBuiltInResource kResources = [] {
    glslang::InitializeProcess();
    TBuiltInResource resources = *GetDefaultResources();
    resources.maxComputeWorkGroupSizeX = INT_MAX;
    return resources;
  }();
  return kResources;
}

absl::Status NameComponentTypes(std::vector<uint32_t>& module) {
  constexpr uint32_t kOpTypeInt = 21;
  constexpr uint32_t kOpTypeFloat = 22;
  constexpr uint32_t kOpTypeCooperativeMatrix = 4456;
  std::map<uint32_t, uint32_t> type_of_bits;
  bool are_known = true;
  ForEachInstruction(module, [&](uint32_t opcode, std::span<uint32_t> operands) {
    if (opcode == kOpTypeInt) type_of_bits.emplace(-operands[1], operands[0]);
    if (opcode == kOpTypeFloat) type_of_bits.emplace(operands[1], operands[0]);
    if (opcode != kOpTypeCooperativeMatrix) return;
    are_known &= type_of_bits.contains(operands[1]);
    operands[1] = type_of_bits[operands[1]];
  });
  return are_known ? absl::OkStatus()
                   : absl::InternalError("a kernel uses a matrix before its components' type");
}

}  // namespace

absl::StatusOr<std::string> CompileToSpirv(const std::string& glsl) {
  constexpr int kVulkanDialectVersion = 100;
  constexpr auto kRules = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);
  const TBuiltInResource& resources = Unlimited();
  const char* text = glsl.c_str();
  glslang::TShader shader(EShLangCompute);
  shader.setStrings(&text, 1);
  shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan,
                     kVulkanDialectVersion);
  shader.setEnvClient(glslang::EShClientVulkan, glslang::EShTargetVulkan_1_1);
  shader.setEnvTarget(glslang::EShTargetSpv, glslang::EShTargetSpv_1_3);
  glslang::TProgram program;
  program.addShader(&shader);
  if (!shader.parse(&resources, /*defaultVersion=*/450, /*forwardCompatible=*/false, kRules) ||
      !program.link(kRules)) {
    return absl::InternalError(
        absl::StrCat("glslang refuses a kernel: ", shader.getInfoLog(), program.getInfoLog()));
  }
  std::vector<uint32_t> module;
  spv::SpvBuildLogger log;
  glslang::SpvOptions options;
  options.disableOptimizer = true;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), module, &log, &options);
  KILN_RETURN_IF_ERROR(NameComponentTypes(module));
  return std::string(reinterpret_cast<const char*>(module.data()),
                     module.size() * sizeof(uint32_t));
}

absl::StatusOr<Kernel> ForBackend(Kernel kernel, Backend backend) {
  if (backend != Backend::kVulkan) return kernel;
  KILN_ASSIGN_OR_RETURN(kernel.binary, CompileToSpirv(std::exchange(kernel.source, "")));
  return kernel;
}

std::string TextOf(const Kernel& kernel) {
  std::string text = kernel.source;
  if (!kernel.binary.empty()) {
    spvtools::SpirvTools(SPV_ENV_VULKAN_1_1)
        .Disassemble(WordsOfModule(kernel.binary), &text, SPV_BINARY_TO_TEXT_OPTION_FRIENDLY_NAMES);
  }
  return text;
}

}  // namespace kiln
