#pragma once

#include <sys/types.h>

#include <cstdio>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>

#include "plan_format/plan/tensor.h"
#include "plan_format/support/scratch_folder.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {

// Runs the real programs through a shell, in a new folder that also holds their caches.
class ProgramTest : public testing::Test {
 protected:
  struct Outcome {
    int status = -1;
    std::string out;
    std::string error;
  };

  ~ProgramTest() override;

  // In `command`, $SERVER is the address of the server that was started last.
  Outcome Shell(const std::string& command) const;
  // Returns the standard output.
  std::string Succeed(const std::string& command) const;
  // Expects status 1 and one message that has every one of `causes`.
  void ExpectFailure(const std::string& command, std::initializer_list<std::string> causes) const;

  // A server that is started again finds its data and its port.
  void StartServer();
  void StopServer();

  void Write(const std::string& name, std::string_view contents) const;
  std::string Read(const std::string& name) const;
  bool Exists(const std::string& name) const { return std::filesystem::exists(folder_ / name); }

  // Writes model.tflite, and noise as input.npy.
  void WriteModel(const std::string& model, const Shape& input_shape) const;
  // Runs `command` on input.npy and compares each output with the CPU interpreter's for
  // model.tflite, by relative L2 error. Returns the command's JSON report.
  std::string RunAndCompare(const std::string& command, double tolerance = 1e-4) const;

 private:
  std::string Script(const std::string& command) const;

  ScratchFolder scratch_;
  const std::filesystem::path& folder_ = scratch_.path();
  std::FILE* server_ = nullptr;
  pid_t server_pid_ = 0;
  std::string server_address_;
};

// The text of the first value with this key, without its quotes. Empty if there is none.
std::string JsonField(const std::string& json, const std::string& key);

}  // namespace kiln
