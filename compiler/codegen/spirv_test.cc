#include "compiler/codegen/spirv.h"

#include <map>

#include "plan_format/plan/spirv_module.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

TEST(SpirvTest, AMistakeIsNamed) {
  EXPECT_ERROR(CompileToSpirv("#version 450\nvoid main() { never_declared(); }"), "never_declared");
}

TEST(SpirvTest, ASourceCanDeclareCooperativeMatrices) {
  ASSERT_OK_AND_ASSIGN(const std::string binary, CompileToSpirv(R"(#version 450
    #extension GL_EXT_spirv_intrinsics : require
    #extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
    #extension GL_KHR_memory_scope_semantics : require
    #pragma use_vulkan_memory_model
    layout(local_size_x = 32) in;
    layout(std430, binding = 0) buffer Halves { uint halves[]; };
    layout(std430, binding = 1) buffer Sums { float sums[]; };
    const int kSubgroup = 3, kSide = 16, kLeft = 0, kRight = 1, kSum = 2;
    #define MATRIX(bits, use) spirv_type(extensions = ["SPV_KHR_cooperative_matrix"], \
        capabilities = [6022], id = 4456, bits, kSubgroup, kSide, kSide, use)
    #define LEFT MATRIX(16, kLeft)
    #define RIGHT MATRIX(16, kRight)
    #define SUM MATRIX(32, kSum)
    spirv_instruction(id = 4457) LEFT load_left(spirv_by_reference uint at, int order, int stride);
    spirv_instruction(id = 4457) RIGHT load_right(spirv_by_reference uint at, int order, int stride);
    spirv_instruction(id = 4457) SUM load_sum(spirv_by_reference float at, int order, int stride);
    spirv_instruction(id = 4458) void store(spirv_by_reference float at, SUM m, int order, int stride);
    spirv_instruction(id = 4459) SUM multiply_add(LEFT a, RIGHT b, SUM c);
    void main() {
      float16_t first_use = float16_t(sums[0]);
      SUM sum = load_sum(sums[0], 0, 16);
      sum = multiply_add(load_left(halves[0], 0, 8), load_right(halves[128], 0, 8), sum);
      store(sums[0], sum, 0, 16);
    })"));
  constexpr uint32_t kOpTypeFloat = 22;
  constexpr uint32_t kOpTypeCooperativeMatrix = 4456;
  std::map<uint32_t, uint32_t> bits_of_type;
  std::vector<uint32_t> component_bits;
  std::vector<uint32_t> module = WordsOfModule(binary);
  ForEachInstruction(module, [&](uint32_t opcode, std::span<const uint32_t> operands) {
    if (opcode == kOpTypeFloat) bits_of_type[operands[0]] = operands[1];
    if (opcode == kOpTypeCooperativeMatrix) component_bits.push_back(bits_of_type[operands[1]]);
  });
  EXPECT_THAT(component_bits, testing::UnorderedElementsAre(16, 16, 32));
}

}  // namespace
}  // namespace kiln
