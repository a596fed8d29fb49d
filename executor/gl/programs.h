#pragma once

#include <vector>

#include "absl/status/status.h"
#include "executor/gl/api.h"
#include "executor/runtime/model.h"
#include "executor/runtime/program_cache.h"
#include "plan_format/plan/plan.h"

// These need a context current.
namespace kiln::gl {

// Makes one linked program for each kernel, from a binary where possible. `programs` gets their
// names even if it fails.
absl::Status BuildPrograms(const Plan& plan, ProgramCache& cache, const BinaryExchange& binaries,
                           std::vector<GLuint>& programs);

// False also if the driver's compiler found the scalars unused, and then they cannot be set.
bool HasScalars(GLuint program);

// Adds a shader, which lives as long as the program.
GLuint StartCompiling(GLuint program, GLenum stage, const char* source);

// The location of the kTexelSizeUniform of the external texture at that binding point, or -1.
GLint FindTexelSize(GLuint program, uint32_t point);

}  // namespace kiln::gl
