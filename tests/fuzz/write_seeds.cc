// Usage: write_seeds FOLDER. Fills FOLDER/{plan,tflite,onnx} with the fuzzers' first inputs.

#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/plan/sample_plan.h"
#include "plan_format/support/digest.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"
#include "tests/fuzz/tflite_seeds.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using Seeds = std::vector<std::string>;

constexpr const char* kOnnxTests = "/usr/share/libonnx-testdata/data";
// libFuzzer's inputs grow to the size of the largest seed, and small ones run faster.
constexpr size_t kLargestSeed = 8192;

Seeds PlanSeeds() {
  Plan without_constants = SamplePlan();
  without_constants.target.backend = Backend::kOpenCl;
  without_constants.constants.clear();
  return {EncodePlan({}), EncodePlan(SamplePlan()), EncodePlan(without_constants),
          EncodeGpuInfo({.vendor = "vendor", .name = "name", .driver = {"1.0"}})};
}

// A Protocol Buffers field that holds a message.
std::string MessageField(int number, const std::string& message) {
  std::string field(1, static_cast<char>(number << 3 | 2));
  size_t size = message.size();
  for (; size >= 0x80; size >>= 7) field.push_back(static_cast<char>(size | 0x80));
  field.push_back(static_cast<char>(size));
  return field + message;
}

// Adds the test's model, and then the same with ever more of its last inputs constant: shapes and
// axes must be. Messages merge when they are joined, so an initializer can simply be appended.
absl::Status AddOnnxTest(const fs::path& test, Seeds& seeds) {
  constexpr int kGraphField = 7;
  constexpr int kInitializerField = 5;
  const auto input = [&](int i) { return test / absl::StrCat("test_data_set_0/input_", i, ".pb"); };
  KILN_ASSIGN_OR_RETURN(std::string model, ReadFile(test / "model.onnx"));
  seeds.push_back(model);
  int inputs = 0;
  while (fs::exists(input(inputs))) ++inputs;
  while (inputs-- > 0) {
    KILN_ASSIGN_OR_RETURN(const std::string tensor, ReadFile(input(inputs)));
    model += MessageField(kGraphField, MessageField(kInitializerField, tensor));
    seeds.push_back(model);
  }
  return absl::OkStatus();
}

absl::StatusOr<Seeds> OnnxSeeds() {
  if (!fs::exists(kOnnxTests)) return absl::NotFoundError("libonnx-testdata is not installed");
  Seeds seeds;
  for (const fs::path& file : fs::recursive_directory_iterator(kOnnxTests)) {
    if (file.filename() == "model.onnx")
      KILN_RETURN_IF_ERROR(AddOnnxTest(file.parent_path(), seeds));
  }
  return seeds;
}

absl::Status Write(const fs::path& folder, const absl::StatusOr<Seeds>& seeds) {
  KILN_RETURN_IF_ERROR(seeds.status());
  for (const std::string& seed : *seeds) {
    const fs::path path = folder / Digest::Of(seed).Hex();
    if (seed.size() <= kLargestSeed) KILN_RETURN_IF_ERROR(WriteFileAtomically(path, seed));
  }
  return absl::OkStatus();
}

absl::Status WriteSeeds(const fs::path& folder) {
  KILN_RETURN_IF_ERROR(Write(folder / "plan", PlanSeeds()));
  KILN_RETURN_IF_ERROR(Write(folder / "onnx", OnnxSeeds()));
  return Write(folder / "tflite", MakeTfliteSeeds());
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  const absl::Status status = argc == 2 ? kiln::WriteSeeds(argv[1])
                                        : absl::InvalidArgumentError("usage: write_seeds FOLDER");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
