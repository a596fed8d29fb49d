#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/gl/api.h"
#include "executor/program_cache.h"
#include "plan_format/plan.h"

namespace kiln::gl {

// One linked compute shader. It is made, used and destroyed with its context current.
class Program {
 public:
  // One program for each kernel, from the cache where possible.
  static absl::StatusOr<std::vector<Program>> BuildAll(const std::vector<Kernel>& kernels,
                                                       ProgramCache& cache);

  Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  GLuint id() const { return id_; }
  uint32_t GroupSize() const;
  // False also if the driver's compiler found the scalars unused, and then they cannot be set.
  bool HasScalars() const;

 private:
  bool LoadBinary(const std::string& binary) const;
  std::string Binary() const;
  void StartCompiling(const std::string& source);
  void StartLinking() const;
  bool IsFromSource() const { return shader_ != 0; }
  GLint Property(GLenum property) const;
  bool IsLinked() const { return Property(GL_LINK_STATUS) == GL_TRUE; }
  std::string Log() const;

  GLuint id_ = api().glCreateProgram();
  GLuint shader_ = 0;
};

}  // namespace kiln::gl
