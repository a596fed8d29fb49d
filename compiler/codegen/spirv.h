#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "plan_format/plan/plan.h"

// From GLSL to the SPIR-V 1.3 of Vulkan 1.1.
namespace kiln {

// An instruction or a type that glslang does not know is declared in the source, through
// GL_EXT_spirv_intrinsics. That cannot name a type as an operand. So a cooperative matrix gives the
// bits of its components there, negative for integers, after the source has used that scalar type.
absl::StatusOr<std::string> CompileToSpirv(const std::string& glsl);

// The kernel with its source in the form that the back end's plans hold.
absl::StatusOr<Kernel> ForBackend(Kernel kernel, Backend backend);

// A kernel's source, or the assembly text of its module.
std::string TextOf(const Kernel& kernel);

}  // namespace kiln
