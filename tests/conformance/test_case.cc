#include "tests/conformance/test_case.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/onnx/onnx_importer.h"
#include "compiler/import/onnx/ports.h"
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

// The tensor that stands for a sequence at a port. Its elements have their data as raw bytes.
absl::StatusOr<TensorProto> Stacked(const onnx::SequenceProto& sequence) {
  const auto& elements = sequence.tensor_values();
  const auto is_unlike = [&](const TensorProto& element) {
    return !std::ranges::equal(element.dims(), elements[0].dims());
  };
  if (elements.empty() || std::ranges::any_of(elements, is_unlike)) {
    return absl::UnimplementedError("no tensor has the dtype of an empty or ragged sequence");
  }
  TensorProto stacked;
  stacked.set_data_type(elements[0].data_type());
  stacked.add_dims(elements.size());
  stacked.mutable_dims()->MergeFrom(elements[0].dims());
  for (const TensorProto& element : elements) *stacked.mutable_raw_data() += element.raw_data();
  return stacked;
}

template <typename Message>
absl::StatusOr<Message> ReadMessage(const fs::path& path) {
  KILN_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  Message message;
  if (!message.ParseFromString(bytes)) return absl::DataLossError(path.string() + " is damaged");
  return message;
}

absl::StatusOr<TensorProto> ReadPort(const fs::path& path, const onnx::ValueInfoProto& port) {
  if (port.type().has_sequence_type()) {
    KILN_ASSIGN_OR_RETURN(const auto sequence, ReadMessage<onnx::SequenceProto>(path));
    return Stacked(sequence);
  }
  if (!port.type().has_optional_type()) return ReadMessage<TensorProto>(path);
  KILN_ASSIGN_OR_RETURN(const auto optional, ReadMessage<onnx::OptionalProto>(path));
  if (optional.has_tensor_value()) return optional.tensor_value();
  return Stacked(optional.sequence_value());
}

// A model, and values for its inputs that can each be made a constant.
class Binding {
 public:
  explicit Binding(std::string model) : model_(std::move(model)) {}

  void AddInput(const onnx::ValueInfoProto& port, TensorProto value) {
    value.set_name(port.name());
    inputs_.push_back({std::move(value), onnx::IsSequence(port)});
  }

  absl::StatusOr<Graph> Import() const {
    onnx::ModelProto constants;
    ImportOptions options;
    for (const auto& [value, is_sequence, is_constant] : inputs_) {
      if (is_constant) {
        *constants.mutable_graph()->add_initializer() = value;
      } else {
        options.input_shapes[value.name()].assign(value.dims().begin(), value.dims().end());
      }
    }
    // Joining two serialised messages merges them.
    return ImportOnnx(model_ + constants.SerializeAsString(), options);
  }

  absl::StatusOr<Graph> ImportBounded(const Bounds& bounds) const {
    onnx::ModelProto model;
    model.ParseFromString(model_);
    for (onnx::ValueInfoProto& port : *model.mutable_graph()->mutable_input()) {
      if (port.type().has_tensor_type()) port.mutable_type()->mutable_tensor_type()->clear_shape();
    }
    ImportOptions options;
    bool has_bound = false;
    for (const auto& [value, is_sequence, is_constant] : inputs_) {
      if (is_constant) {
        *model.mutable_graph()->add_initializer() = value;
        continue;
      }
      const bool is_chosen =
          !is_sequence && (!bounds.is_of_first_input || options.input_shapes.empty());
      Shape& shape =
          options.input_shapes[value.name()] = {value.dims().begin(), value.dims().end()};
      for (int axis = 0; is_chosen && axis < std::ssize(shape); ++axis) {
        int64_t& extent = shape.rbegin()[axis];
        if (extent < 2 || bounds.axis.value_or(axis) != axis) continue;
        extent = -(extent + 3);
        has_bound = true;
      }
    }
    if (!has_bound) return absl::UnimplementedError("all axes are known when compiling");
    return ImportOnnx(model.SerializeAsString(), options);
  }

  absl::StatusOr<Graph> ImportWithFewestConstants() {
    absl::StatusOr<Graph> graph = Import();
    if (!absl::StrContains(graph.status().message(), "known when compiling")) return graph;
    for (Input& input : inputs_) input.is_constant = !input.is_sequence;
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
    // No initializer can stand for one.
    bool is_sequence = false;
    bool is_constant = false;
  };

  std::string model_;
  std::vector<Input> inputs_;
};

absl::StatusOr<Trial> ImportTrial(const std::string& model, const fs::path& data_set,
                                  const std::optional<Bounds>& bounds) {
  KILN_ASSIGN_OR_RETURN(const std::vector<ModelInput> declared, ListOnnxInputs(model));
  onnx::ModelProto proto;
  proto.ParseFromString(model);
  Binding binding(model);
  for (size_t i = 0; i < declared.size(); ++i) {
    const onnx::ValueInfoProto& port =
        *std::ranges::find(proto.graph().input(), declared[i].name, &onnx::ValueInfoProto::name);
    KILN_ASSIGN_OR_RETURN(TensorProto value,
                          ReadPort(data_set / absl::StrCat("input_", i, ".pb"), port));
    binding.AddInput(port, std::move(value));
  }
  Trial trial;
  KILN_ASSIGN_OR_RETURN(trial.graph, binding.ImportWithFewestConstants());
  if (bounds) {
    KILN_ASSIGN_OR_RETURN(trial.graph, binding.ImportBounded(*bounds));
  }
  KILN_ASSIGN_OR_RETURN(trial.inputs, binding.RemainingInputs());
  for (int i = 0; i < proto.graph().output_size(); ++i) {
    const fs::path path = data_set / absl::StrCat("output_", i, ".pb");
    KILN_ASSIGN_OR_RETURN(const TensorProto value, ReadPort(path, proto.graph().output(i)));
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

absl::StatusOr<std::vector<Trial>> ImportCase(const fs::path& folder,
                                              const std::optional<Bounds>& bounds) {
  KILN_ASSIGN_OR_RETURN(const std::string model, ReadFile(folder / "model.onnx"));
  std::vector<Trial> trials;
  for (const fs::path& data_set : Numbered(folder / "test_data_set_", "")) {
    KILN_ASSIGN_OR_RETURN(trials.emplace_back(), ImportTrial(model, data_set, bounds));
  }
  if (trials.empty()) return absl::NotFoundError("the case has no data sets");
  return trials;
}

}  // namespace kiln::conformance
