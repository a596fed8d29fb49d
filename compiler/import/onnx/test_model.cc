#include "compiler/import/onnx/test_model.h"

#include <algorithm>
#include <random>

#include "compiler/graph/interpreter.h"
#include "compiler/import/onnx/onnx_importer.h"
#include "plan_format/support/status_macros.h"

namespace kiln::onnx {
namespace {

void Store(AttributeProto& attribute, int value) {
  attribute.set_kind(AttributeProto::INT);
  attribute.set_i(value);
}

void Store(AttributeProto& attribute, float value) {
  attribute.set_kind(AttributeProto::FLOAT);
  attribute.set_f(value);
}

void Store(AttributeProto& attribute, const std::string& value) {
  attribute.set_kind(AttributeProto::STRING);
  attribute.set_s(value);
}

void Store(AttributeProto& attribute, const Ints& value) {
  attribute.set_kind(AttributeProto::INTS);
  attribute.mutable_ints()->Add(value.begin(), value.end());
}

void Store(AttributeProto& attribute, const std::vector<float>& value) {
  attribute.set_kind(AttributeProto::FLOATS);
  attribute.mutable_floats()->Add(value.begin(), value.end());
}

void Store(AttributeProto& attribute, const GraphProto& value) {
  attribute.set_kind(AttributeProto::GRAPH);
  *attribute.mutable_g() = value;
}

template <typename T>
Tensor MakeTensor(DataType type, Shape shape, const std::vector<T>& values) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
  return {type, std::move(shape), {bytes, bytes + values.size() * sizeof(T)}};
}

}  // namespace

NodeProto MakeNode(const std::string& op, const Names& inputs, const Names& outputs,
                   const std::vector<TestAttribute>& attributes) {
  NodeProto node;
  const size_t dot = op.rfind('.');
  if (dot != std::string::npos) node.set_domain(op.substr(0, dot));
  node.set_op_type(dot == std::string::npos ? op : op.substr(dot + 1));
  for (const std::string& name : inputs) node.add_input(name);
  for (const std::string& name : outputs) node.add_output(name);
  for (const auto& [name, value] : attributes) {
    AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    std::visit([&](const auto& held) { Store(attribute, held); }, value);
  }
  return node;
}

Tensor FloatTensor(Shape shape, const std::vector<float>& values) {
  return MakeTensor(DataType::kFloat32, std::move(shape), values);
}

Tensor Int64Tensor(Shape shape, const Ints& values) {
  return MakeTensor(DataType::kInt64, std::move(shape), values);
}

TestModel::TestModel(int64_t opset) {
  proto_.add_opset_import()->set_version(opset);
  proto_.mutable_graph()->add_output()->set_name("y");
}

TestModel& TestModel::Input(const std::string& name, const Shape& shape, int element) {
  ValueInfoProto& input = *proto_.mutable_graph()->add_input();
  input.set_name(name);
  TypeProto::TensorType& type = *input.mutable_type()->mutable_tensor_type();
  type.set_elem_type(element);
  TypeProto::Dimensions& dimensions = *type.mutable_shape();
  for (const int64_t extent : shape) {
    if (extent < 0) {
      dimensions.add_dim()->set_dim_param("n");
    } else {
      dimensions.add_dim()->set_dim_value(extent);
    }
  }
  return *this;
}

TensorProto& TestModel::AddInitializer(const std::string& name, const Shape& shape, int element) {
  TensorProto& tensor = *proto_.mutable_graph()->add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(element);
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
  return tensor;
}

TestModel& TestModel::Floats(const std::string& name, const Shape& shape,
                             const std::vector<float>& values) {
  AddInitializer(name, shape, kFloatElement)
      .mutable_float_data()
      ->Add(values.begin(), values.end());
  return *this;
}

TestModel& TestModel::Noise(const std::string& name, const Shape& shape) {
  std::mt19937 random(proto_.graph().initializer_size());
  std::vector<float> values(ElementCount(shape));
  for (float& value : values) value = static_cast<float>(random() % 2001) / 1000 - 1;
  return Floats(name, shape, values);
}

TestModel& TestModel::Int64s(const std::string& name, const Shape& shape, const Ints& values) {
  AddInitializer(name, shape, kInt64Element)
      .mutable_int64_data()
      ->Add(values.begin(), values.end());
  return *this;
}

TestModel& TestModel::Raw(const std::string& name, const Shape& shape, int element,
                          const std::vector<uint8_t>& bytes) {
  AddInitializer(name, shape, element).set_raw_data(bytes.data(), bytes.size());
  return *this;
}

TestModel& TestModel::Node(const std::string& op, const Names& inputs, const Names& outputs,
                           const std::vector<TestAttribute>& attributes) {
  *proto_.mutable_graph()->add_node() = MakeNode(op, inputs, outputs, attributes);
  return *this;
}

absl::StatusOr<Graph> TestModel::Import(const ImportOptions& options) const {
  return ImportOnnx(Bytes(), options);
}

absl::StatusOr<Tensor> TestModel::Run(const std::vector<Tensor>& inputs,
                                      const Names& outputs) const {
  ImportOptions options = {.outputs = outputs};
  for (size_t i = 0; i < inputs.size(); ++i)
    options.input_shapes[std::to_string(i)] = inputs[i].shape;
  KILN_ASSIGN_OR_RETURN(const Graph graph, Import(options));
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> results, Interpreter(graph).Run(inputs));
  return results.front();
}

}  // namespace kiln::onnx
