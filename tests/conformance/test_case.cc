#include "tests/conformance/test_case.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/onnx/onnx_importer.h"
#include "compiler/import/onnx/tensors.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln::conformance {
namespace {

namespace fs = std::filesystem;
using onnx::TensorProto;

// PREFIX0SUFFIX, PREFIX1SUFFIX, ... for as long as they exist.
std::vector<fs::path> Numbered(const fs::path& prefix, const std::string& suffix) {
  std::vector<fs::path> paths;
  const auto next = [&] { return absl::StrCat(prefix.string(), paths.size(), suffix); };
  while (fs::exists(next())) paths.emplace_back(next());
  return paths;
}

absl::StatusOr<TensorProto> ReadTensor(const fs::path& path) {
  KILN_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  TensorProto proto;
  if (!proto.ParseFromString(bytes)) return absl::DataLossError(path.string() + " is no tensor");
  return proto;
}

// A model, and values for its inputs that can each be made a constant.
class Binding {
 public:
  explicit Binding(std::string model) : model_(std::move(model)) {}

  void AddInput(const std::string& name, TensorProto value) {
    value.set_name(name);
    inputs_.push_back({std::move(value)});
  }

  absl::StatusOr<Graph> Import() const {
    onnx::ModelProto constants;
    ImportOptions options;
    for (const auto& [value, is_constant] : inputs_) {
      if (is_constant) {
        *constants.mutable_graph()->add_initializer() = value;
      } else {
        options.input_shapes[value.name()].assign(value.dims().begin(), value.dims().end());
      }
    }
    // Joining two serialised messages merges them.
    return ImportOnnx(model_ + constants.SerializeAsString(), options);
  }

  absl::StatusOr<Graph> ImportWithFewestConstants() {
    absl::StatusOr<Graph> graph = Import();
    if (!absl::StrContains(graph.status().message(), "known when compiling")) return graph;
    for (Input& input : inputs_) input.is_constant = true;
    KILN_RETURN_IF_ERROR(Import().status());
    for (Input& input : inputs_) {
      input.is_constant = false;
      input.is_constant = !Import().ok();
    }
    return Import();
  }

  absl::StatusOr<std::vector<Tensor>> RemainingInputs() const {
    std::vector<Tensor> tensors;
    for (const Input& input : inputs_) {
      if (input.is_constant) continue;
      KILN_ASSIGN_OR_RETURN(tensors.emplace_back(), onnx::DecodeTensor(input.value));
    }
    return tensors;
  }

 private:
  struct Input {
    TensorProto value;
    bool is_constant = false;
  };

  std::string model_;
  std::vector<Input> inputs_;
};

absl::StatusOr<Trial> ImportTrial(const std::string& model, const fs::path& data_set) {
  KILN_ASSIGN_OR_RETURN(const std::vector<ModelInput> declared, ListOnnxInputs(model));
  Binding binding(model);
  for (size_t i = 0; i < declared.size(); ++i) {
    KILN_ASSIGN_OR_RETURN(TensorProto value,
                          ReadTensor(data_set / absl::StrCat("input_", i, ".pb")));
    binding.AddInput(declared[i].name, std::move(value));
  }
  Trial trial;
  KILN_ASSIGN_OR_RETURN(trial.graph, binding.ImportWithFewestConstants());
  KILN_ASSIGN_OR_RETURN(trial.inputs, binding.RemainingInputs());
  for (const fs::path& path : Numbered(data_set / "output_", ".pb")) {
    KILN_ASSIGN_OR_RETURN(const TensorProto value, ReadTensor(path));
    KILN_ASSIGN_OR_RETURN(trial.expected.emplace_back(), onnx::DecodeTensor(value));
  }
  return trial;
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> ListCases(const fs::path& suite) {
  std::vector<fs::path> cases;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(suite, ignored)) {
    if (fs::exists(entry.path() / "model.onnx")) cases.push_back(entry.path());
  }
  if (cases.empty()) return absl::NotFoundError("there are no test cases in " + suite.string());
  std::ranges::sort(cases);
  return cases;
}

absl::StatusOr<std::vector<Trial>> ImportCase(const fs::path& folder) {
  KILN_ASSIGN_OR_RETURN(const std::string model, ReadFile(folder / "model.onnx"));
  std::vector<Trial> trials;
  for (const fs::path& data_set : Numbered(folder / "test_data_set_", "")) {
    KILN_ASSIGN_OR_RETURN(trials.emplace_back(), ImportTrial(model, data_set));
  }
  if (trials.empty()) return absl::NotFoundError("the case has no data sets");
  return trials;
}

}  // namespace kiln::conformance
