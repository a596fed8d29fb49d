#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/import/onnx/onnx.pb.h"
#include "plan_format/support/byte_sink.h"

// ONNX files as Protobuf's wire format. Protobuf itself copies all that it parses, and takes at
// most 2 GiB, so the weights have to go around it.
namespace kiln::onnx {

struct WireField {
  uint32_t number = 0;
  uint32_t wire_type = 0;
  // Without the tag and any length.
  std::string_view payload;

  // Whether it is a length-delimited field of that number.
  bool Is(int wanted) const;
};

// A message whose long payloads stay where they were.
class WireMessage {
 public:
  // A long payload must outlive this object.
  void Add(const WireField& field);
  void Add(uint32_t number, const WireMessage& inner);

  uint64_t size() const { return size_; }
  absl::Status Write(const ByteSink& sink) const;

 private:
  struct Piece {
    std::string copied;
    std::string_view then_kept;
  };

  void AddNumber(uint64_t number);
  void AddBytes(std::string_view bytes);

  std::vector<Piece> pieces_;
  uint64_t size_ = 0;
};

// Adds to `to` what stands for a field of a TensorProto. `is_only_data` says that no other field
// of that tensor is raw_data or float_data.
using TensorFieldEditor =
    absl::FunctionRef<void(const WireField& field, bool is_only_data, WireMessage& to)>;

absl::StatusOr<WireMessage> EditTensors(std::string_view model, TensorFieldEditor edit);

absl::StatusOr<ModelProto> Parse(const WireMessage& model);

// The model without its long tensors' data, of which TensorProto.data_in_file has the place.
absl::StatusOr<ModelProto> ParseAroundWeights(std::string_view model);

}  // namespace kiln::onnx
