#pragma once

#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"
#include "compiler/import/onnx/onnx.pb.h"
#include "compiler/options.h"

// Writes small ONNX models for tests.
namespace kiln::onnx {

inline constexpr int kFloatElement = 1;
inline constexpr int kInt64Element = 7;
inline constexpr int kBoolElement = 9;

using Names = std::vector<std::string>;

struct TestAttribute {
  std::string name;
  std::variant<int, float, std::string, Ints, std::vector<float>, GraphProto> value;
};

// What `op` has before its last dot is the domain.
NodeProto MakeNode(const std::string& op, const Names& inputs, const Names& outputs,
                   const std::vector<TestAttribute>& attributes = {});

Tensor FloatTensor(Shape shape, const std::vector<float>& values);
Tensor Int64Tensor(Shape shape, const Ints& values);

class TestModel {
 public:
  // The model's one output is the tensor "y".
  explicit TestModel(int64_t opset = 17);

  // An extent of -1 is the named dimension "n".
  TestModel& Input(const std::string& name, const Shape& shape, int element = kFloatElement);
  TestModel& Floats(const std::string& name, const Shape& shape, const std::vector<float>& values);
  // Floats between -1 and 1, which depend only on how many initializers came before.
  TestModel& Noise(const std::string& name, const Shape& shape);
  TestModel& Int64s(const std::string& name, const Shape& shape, const Ints& values);
  // An initializer of any element type, from its raw data.
  TestModel& Raw(const std::string& name, const Shape& shape, int element,
                 const std::vector<uint8_t>& bytes);
  TestModel& Node(const std::string& op, const Names& inputs, const Names& outputs,
                  const std::vector<TestAttribute>& attributes = {});

  ModelProto& proto() { return proto_; }
  std::string Bytes() const { return proto_.SerializeAsString(); }
  absl::StatusOr<Graph> Import(const ImportOptions& options = {}) const;
  // The first output, by the interpreter. The inputs bind the dynamic dimensions.
  absl::StatusOr<Tensor> Run(const std::vector<Tensor>& inputs, const Names& outputs = {}) const;

 private:
  TensorProto& AddInitializer(const std::string& name, const Shape& shape, int element);

  ModelProto proto_;
};

}  // namespace kiln::onnx
