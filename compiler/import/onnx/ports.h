#pragma once

#include <optional>

#include "compiler/import/onnx/onnx.pb.h"
#include "compiler/import/onnx/value.h"

// A plan's inputs and outputs are tensors. So there a sequence is its elements, stacked along a new
// first axis, and an optional is the value that it must hold.
namespace kiln::onnx {

bool IsSequence(const ValueInfoProto& port);
// Unset if no tensor can stand for the port.
std::optional<TypeProto::TensorType> TensorTypeOf(const ValueInfoProto& port);

// What the input `tensor` stands for.
Value FromPort(GraphBuilder& b, const ValueInfoProto& port, const Value& tensor);
// The tensor that stands for an output.
NodeId ToPort(GraphBuilder& b, const Value& value);

}  // namespace kiln::onnx
