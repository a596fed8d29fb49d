#include "executor/gl/programs.h"

#include <array>
#include <cstring>

#include "executor/backend.h"

namespace kiln::gl {
namespace {

// A cached binary starts with the driver's number for its format.
constexpr GLsizei kFormatSize = sizeof(GLenum);

template <typename Function>
std::string ReadLog(Function get_log, GLuint object) {
  std::string log(1 << 16, '\0');
  GLsizei length = 0;
  get_log(object, static_cast<GLsizei>(log.size()), &length, log.data());
  log.resize(length);
  return log;
}

}  // namespace

absl::StatusOr<std::vector<Program>> Program::BuildAll(const std::vector<Kernel>& kernels,
                                                       ProgramCache& cache) {
  if (HasExtension("GL_KHR_parallel_shader_compile")) {
    constexpr GLuint kAsManyAsPossible = 0xffffffff;
    api().glMaxShaderCompilerThreadsKHR(kAsManyAsPossible);
  }
  // Every build starts before any result is asked for, so that a driver can run them in parallel.
  std::vector<Program> programs(kernels.size());
  for (size_t i = 0; i < kernels.size(); ++i) {
    const auto binary = cache.Find(kernels[i].source, "");
    if (!binary || !programs[i].LoadBinary(*binary)) programs[i].StartCompiling(kernels[i].source);
  }
  for (const Program& program : programs) {
    if (program.IsFromSource()) program.StartLinking();
  }
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Program& program = programs[i];
    if (!program.IsLinked()) return BuildFailure("kernel " + kernels[i].name, program.Log());
    if (program.IsFromSource() && cache.enabled())
      cache.Store(kernels[i].source, "", program.Binary());
  }
  return programs;
}

Program::~Program() {
  api().glDeleteProgram(id_);
  api().glDeleteShader(shader_);
}

uint32_t Program::GroupSize() const {
  std::array<GLint, 3> size{};
  api().glGetProgramiv(id_, GL_COMPUTE_WORK_GROUP_SIZE, size.data());
  return size[0] * size[1] * size[2];
}

bool Program::HasScalars() const { return Property(GL_ACTIVE_UNIFORMS) > 0; }

bool Program::LoadBinary(const std::string& binary) const {
  if (binary.size() <= kFormatSize) return false;
  GLenum format = 0;
  std::memcpy(&format, binary.data(), kFormatSize);
  api().glProgramBinary(id_, format, &binary[kFormatSize],
                        static_cast<GLsizei>(binary.size()) - kFormatSize);
  return TakeErrors("load a program").ok() && IsLinked();
}

// Empty if the driver has none.
std::string Program::Binary() const {
  const GLint size = Property(GL_PROGRAM_BINARY_LENGTH);
  if (size <= 0) return "";
  std::string binary(kFormatSize + size, '\0');
  GLenum format = 0;
  api().glGetProgramBinary(id_, size, nullptr, &format, &binary[kFormatSize]);
  std::memcpy(binary.data(), &format, kFormatSize);
  return TakeErrors("save a program").ok() ? binary : "";
}

void Program::StartCompiling(const std::string& source) {
  const char* text = source.c_str();
  shader_ = api().glCreateShader(GL_COMPUTE_SHADER);
  api().glShaderSource(shader_, 1, &text, nullptr);
  api().glCompileShader(shader_);
}

void Program::StartLinking() const {
  api().glAttachShader(id_, shader_);
  api().glProgramParameteri(id_, GL_PROGRAM_BINARY_RETRIEVABLE_HINT, GL_TRUE);
  api().glLinkProgram(id_);
}

GLint Program::Property(GLenum property) const {
  GLint value = 0;
  api().glGetProgramiv(id_, property, &value);
  return value;
}

std::string Program::Log() const {
  return ReadLog(api().glGetShaderInfoLog, shader_) + ReadLog(api().glGetProgramInfoLog, id_);
}

}  // namespace kiln::gl
