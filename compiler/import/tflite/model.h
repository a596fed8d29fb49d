#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"
#include "compiler/import/tflite/schema_generated.h"

// A .tflite file whose structure and indices are checked. It points into the file's bytes.
namespace kiln::tflite {

// Counts through the tensors of all subgraphs.
using TensorId = int32_t;
inline constexpr TensorId kOmitted = -1;

// The integer q stands for (q - zero point) * scale. The lists have equal lengths: one, or the
// extent of `axis`.
struct AffineScale {
  std::vector<float> scales;
  Ints zero_points;
  int axis = 0;

  bool operator==(const AffineScale&) const = default;
};

struct TensorInfo {
  std::string_view name;
  fb::TensorType type = fb::TensorType::FLOAT32;
  // Binding for constants, variables and inputs. Other shapes are inferred anew.
  Shape shape;
  // Empty unless the tensor is a constant.
  std::string_view data;
  std::optional<AffineScale> quantization;
  const fb::Tensor* table = nullptr;
};

struct OperatorInfo {
  // "CONV_2D", or "custom:Resampler".
  std::string name;
  int version = 1;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  // The subgraphs that it calls, in the order of its options.
  std::vector<int> callees;
  std::string_view custom_options;
  const fb::Operator* table = nullptr;
};

struct Subgraph {
  std::vector<OperatorInfo> operators;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  // Its tensors end before this one, and start where the subgraph before it ends.
  TensorId tensors_end = 0;
};

// A subgraph that an app may run.
struct EntryPoint {
  // Empty if the first subgraph has no signature.
  std::string_view name;
  int subgraph = 0;
  // Null with the name.
  const fb::Signature* signature = nullptr;
};

struct Model {
  std::vector<TensorInfo> tensors;
  std::vector<Subgraph> subgraphs;

  // The first subgraph, and then the other signatures.
  std::vector<EntryPoint> entry_points;

  // Whether runs of one entry point may change the variables of another.
  bool shares_state() const { return entry_points.size() > 1; }
  TensorId FirstTensor(int subgraph) const {
    return subgraph == 0 ? 0 : subgraphs[subgraph - 1].tensors_end;
  }
};

// An operator's place in the model.
struct Position {
  int subgraph = 0;
  size_t index = 0;
};

// `file` starts on a multiple of 8 and outlives the result.
absl::StatusOr<Model> ReadModel(std::string_view file);

// "12 (boxes)": a node's position and its first output, by which --outputs knows it.
std::string NodeLabel(const Model& model, Position position);

// The type that holds a tensor's elements. A resource is held as its number. Unset for strings,
// complex numbers and the like.
std::optional<DataType> DataTypeOf(fb::TensorType type);
// "COMPLEX64"
std::string Name(fb::TensorType type);
// A name from the file, made short and printable for a message.
std::string Printable(std::string_view name);

// These read a list or string that the file may leave out.
template <typename T>
std::string_view Bytes(const flatbuffers::Vector<T>* list) {
  if (list == nullptr) return {};
  return {reinterpret_cast<const char*>(list->Data()), list->size() * sizeof(T)};
}
template <typename T>
Ints ToInts(const flatbuffers::Vector<T>* list) {
  return list == nullptr ? Ints{} : Ints(list->begin(), list->end());
}

}  // namespace kiln::tflite
