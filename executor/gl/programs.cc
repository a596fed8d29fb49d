#include "executor/gl/programs.h"

#include <array>
#include <cstring>
#include <string>

#include "absl/strings/str_cat.h"
#include "executor/runtime/backend.h"
#include "plan_format/plan/load_errors.h"
#include "plan_format/support/status_macros.h"

namespace kiln::gl {
namespace {

// A cached binary starts with the driver's number for its format.
constexpr GLsizei kFormatSize = sizeof(GLenum);

GLint Property(GLuint program, GLenum property) {
  GLint value = 0;
  api().glGetProgramiv(program, property, &value);
  return value;
}

bool IsLinked(GLuint program) { return Property(program, GL_LINK_STATUS) == GL_TRUE; }

template <typename Function>
std::string ReadLog(Function get_log, GLuint object) {
  std::string log(1 << 16, '\0');
  GLsizei length = 0;
  get_log(object, static_cast<GLsizei>(log.size()), &length, log.data());
  log.resize(length);
  return log;
}

bool LoadBinary(GLuint program, std::string_view binary) {
  if (binary.size() <= kFormatSize) return false;
  GLenum format = 0;
  std::memcpy(&format, binary.data(), kFormatSize);
  api().glProgramBinary(program, format, &binary[kFormatSize],
                        static_cast<GLsizei>(binary.size()) - kFormatSize);
  return TakeErrors("load a program").ok() && IsLinked(program);
}

// Empty if the driver has none.
std::string BinaryOf(GLuint program) {
  const GLint size = Property(program, GL_PROGRAM_BINARY_LENGTH);
  if (size <= 0) return "";
  std::string binary(kFormatSize + size, '\0');
  GLenum format = 0;
  api().glGetProgramBinary(program, size, nullptr, &format, &binary[kFormatSize]);
  std::memcpy(binary.data(), &format, kFormatSize);
  return TakeErrors("save a program").ok() ? binary : "";
}

// OpenGL ES has no query for a program's largest group. A shader whose registers do not allow its
// group compiles and then fails to link.
absl::Status ExplainFailure(const Kernel& kernel, GLuint program, GLuint shader, uint32_t threads) {
  KILN_RETURN_IF_ERROR(TakeErrors("build the kernels"));
  absl::Status failure =
      BuildFailure("kernel " + kernel.name, ReadLog(api().glGetShaderInfoLog, shader) +
                                                ReadLog(api().glGetProgramInfoLog, program));
  GLint has_compiled = GL_FALSE;
  api().glGetShaderiv(shader, GL_COMPILE_STATUS, &has_compiled);
  if (has_compiled == GL_FALSE || threads < 2) return failure;
  return GroupLimitError(std::string(failure.message()), threads / 2);
}

// The source decides the size of a group, and the grid is right only for the plan's.
absl::Status CheckGroupSizes(const Plan& plan, const std::vector<GLuint>& programs) {
  for (const GPUOperation& operation : plan.operations) {
    std::array<GLint, 3> axes{};
    api().glGetProgramiv(programs[operation.kernel], GL_COMPUTE_WORK_GROUP_SIZE, axes.data());
    const uint32_t size = axes[0] * axes[1] * axes[2];
    if (size == operation.work_group[0]) continue;
    return Annotate(GroupSizeMismatch(size, operation.work_group[0]),
                    "kernel " + plan.kernels[operation.kernel].name);
  }
  return absl::OkStatus();
}

}  // namespace

GLuint StartCompiling(GLuint program, GLenum stage, const char* source) {
  const GLuint shader = api().glCreateShader(stage);
  api().glShaderSource(shader, 1, &source, nullptr);
  api().glCompileShader(shader);
  api().glAttachShader(program, shader);
  api().glDeleteShader(shader);
  return shader;
}

absl::Status BuildPrograms(const Plan& plan, ProgramCache& cache, const BinaryExchange& binaries,
                           std::vector<GLuint>& programs) {
  const std::vector<Kernel>& kernels = plan.kernels;
  const std::vector<std::string_view> offered = BinaryOfEachKernel(binaries, kernels.size());
  // Every build starts before any result is asked for, so that a driver can run them in parallel.
  std::vector<GLuint> shaders(kernels.size());
  for (size_t i = 0; i < kernels.size(); ++i) {
    const GLuint program = programs.emplace_back(api().glCreateProgram());
    if (LoadBinary(program, offered[i])) continue;
    const auto binary = cache.Find(kernels[i].source, "");
    if (!binary || !LoadBinary(program, *binary))
      shaders[i] = StartCompiling(program, GL_COMPUTE_SHADER, kernels[i].source.c_str());
  }
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (shaders[i] == 0) continue;
    api().glProgramParameteri(programs[i], GL_PROGRAM_BINARY_RETRIEVABLE_HINT, GL_TRUE);
    api().glLinkProgram(programs[i]);
  }
  std::vector<uint32_t> threads(kernels.size());
  for (const GPUOperation& operation : plan.operations)
    threads[operation.kernel] = operation.work_group[0];
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (!IsLinked(programs[i]))
      return ExplainFailure(kernels[i], programs[i], shaders[i], threads[i]);
    if (shaders[i] != 0 && cache.enabled())
      cache.Store(kernels[i].source, "", BinaryOf(programs[i]));
    if (binaries.built != nullptr) {
      binaries.built->push_back({{static_cast<uint32_t>(i)}, BinaryOf(programs[i])});
    }
  }
  return CheckGroupSizes(plan, programs);
}

bool HasScalars(GLuint program) {
  const auto uniforms = static_cast<GLuint>(Property(program, GL_ACTIVE_UNIFORMS));
  for (GLuint uniform = 0; uniform < uniforms; ++uniform) {
    GLint type = 0;
    api().glGetActiveUniformsiv(program, 1, &uniform, GL_UNIFORM_TYPE, &type);
    if (type == GL_INT) return true;
  }
  return false;
}

GLint FindTexelSize(GLuint program, uint32_t point) {
  return api().glGetUniformLocation(program, absl::StrCat(kTexelSizeUniform, point).c_str());
}

}  // namespace kiln::gl
