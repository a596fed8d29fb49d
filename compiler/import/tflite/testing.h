#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/graph/interpreter.h"
#include "compiler/import/tflite/model_writer.h"
#include "compiler/import/tflite/tflite_importer.h"
#include "plan_format/support/status_matchers.h"

namespace kiln::tflite {

using Values = std::vector<float>;

// 1, 2, 3, ...
inline Values CountTo(int64_t count) {
  Values values(count);
  std::iota(values.begin(), values.end(), 1.0F);
  return values;
}

// A fixture that writes a model, imports it and runs it on the interpreter.
class ImportedModelTest : public testing::Test {
 protected:
  using Type = fb::TensorType;

  // An input, and the value that it gets in every run.
  int Input(const Shape& shape, Values values, Type type = Type::FLOAT32) {
    inputs_.push_back(std::move(values));
    return w.Input(shape, type);
  }
  int Counting(const Shape& shape) { return Input(shape, CountTo(ElementCount(shape))); }
  int Typed(int tensor, Type type) {
    w.tensor(tensor).type = type;
    return tensor;
  }
  int Quantized(int tensor, Type type, std::vector<float> scales, int64_t zero_point = 0) {
    w.tensor(tensor).zero_points.assign(scales.size(), zero_point);
    w.tensor(tensor).scales = std::move(scales);
    return Typed(tensor, type);
  }
  int Variable(const Shape& shape) { return w.Add({.shape = shape, .is_variable = true}); }

  // Makes `tensor` an output, which Check compares with these values in its last run.
  void Expect(int tensor, Shape shape, Values values) {
    outputs_.push_back(tensor);
    expected_.push_back({std::move(shape), std::move(values)});
  }
  // The same for a large output, of whose bytes this is the FNV-1a hash.
  void ExpectHash(int tensor, uint32_t hash) {
    outputs_.push_back(tensor);
    expected_.push_back({.hash = hash});
  }

  // It also checks that the model gives the same with bounds on its inputs' axes, unless it is
  // refused then.
  void Check(int runs = 1, const ImportOptions& options = {}) {
    const std::string file = w.Finish(outputs_);
    ASSERT_OK_AND_ASSIGN(const Graph graph, ImportTflite(file, options));
    std::vector<Tensor> inputs;
    for (const Port& port : graph.inputs()) {
      const Values& values = inputs_.at(inputs.size());
      Tensor floats = Tensor::Zeros(DataType::kFloat32, graph[port.node].shape);
      ASSERT_EQ(ElementCount(floats.shape), values.size());
      std::ranges::copy(values, floats.As<float>().begin());
      ASSERT_OK_AND_ASSIGN(inputs.emplace_back(), Convert(floats, port.type));
    }
    for (size_t input = 0; input < inputs.size(); ++input) {
      for (size_t axis = 0; axis < inputs[input].shape.size(); ++axis) {
        if (inputs[input].shape[axis] < 2 || std::ranges::count(fixed_axes, axis) > 0) continue;
        SCOPED_TRACE("axis " + std::to_string(axis) + " of input " + std::to_string(input));
        const absl::StatusOr<Graph> bounded = ImportBounded(file, options, inputs, input, axis);
        if (bounded.ok()) RunAndCompare(*bounded, inputs, runs);
      }
    }
    RunAndCompare(graph, inputs, runs);
  }

  absl::Status ImportStatus(int output, const ImportOptions& options = {}) {
    return ImportTflite(w.Finish({output}), options).status();
  }

  ModelWriter w;
  flatbuffers::FlatBufferBuilder& buffer = w.buffer();
  // Check puts no bound on these.
  std::vector<size_t> fixed_axes;
  // The outputs of Check's last run.
  std::vector<Tensor> results;

 private:
  struct Expected {
    Shape shape;
    Values values;
    std::optional<uint32_t> hash;
  };

  static absl::StatusOr<Graph> ImportBounded(std::string file, ImportOptions options,
                                             std::span<const Tensor> inputs, size_t input,
                                             size_t axis) {
    const fb::Subgraph& main = *fb::GetModel(file.data())->subgraphs()->Get(0);
    const auto* signature = main.tensors()->Get(main.inputs()->Get(input))->shape_signature();
    const auto* extent = reinterpret_cast<const char*>(signature->data() + axis);
    file.replace(extent - file.data(), sizeof(int32_t), sizeof(int32_t), '\xff');
    options.input_shapes.clear();
    for (size_t i = 0; i < inputs.size(); ++i) {
      Shape& shape = options.input_shapes[std::to_string(i)] = inputs[i].shape;
      if (i == input) shape[axis] = -(2 * shape[axis] + 1);
    }
    return ImportTflite(file, options);
  }

  void RunAndCompare(const Graph& graph, std::span<const Tensor> inputs, int runs) {
    Interpreter interpreter(graph);
    for (int run = 0; run < runs; ++run) {
      ASSERT_OK_AND_ASSIGN(results, interpreter.Run(inputs));
    }
    ASSERT_EQ(results.size(), expected_.size());
    for (size_t i = 0; i < results.size(); ++i) {
      SCOPED_TRACE("output " + std::to_string(i));
      if (expected_[i].hash) {
        uint32_t hash = 2166136261;
        for (const uint8_t byte : results[i].bytes) hash = (hash ^ byte) * 16777619;
        EXPECT_EQ(hash, expected_[i].hash);
        continue;
      }
      ASSERT_OK_AND_ASSIGN(const Tensor floats, Convert(results[i], DataType::kFloat32));
      EXPECT_EQ(floats.shape, expected_[i].shape);
      EXPECT_THAT(Values(floats.As<float>().begin(), floats.As<float>().end()),
                  testing::Pointwise(testing::FloatNear(1e-4F), expected_[i].values));
    }
  }

  std::vector<Values> inputs_;
  std::vector<int32_t> outputs_;
  std::vector<Expected> expected_;
};

}  // namespace kiln::tflite
