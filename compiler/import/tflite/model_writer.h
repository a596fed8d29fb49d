#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/import/tflite/schema_generated.h"
#include "plan_format/plan/tensor.h"

namespace kiln::tflite {

// Writes small .tflite files for tests. It checks nothing, so it can write faulty ones too.
//
//   ModelWriter writer;
//   const int x = writer.Input({1, 8});
//   const int sum = writer.Apply("ADD", {x, writer.Floats({1}, {2})},
//                                fb::CreateAddOptions(writer.buffer(), fb::Activation::RELU));
//   const std::string file = writer.Finish({sum});
class ModelWriter {
 public:
  // An operator's options: a table made in buffer(), a custom operator's own, or none.
  struct Options {
    Options() = default;
    template <typename T>
    Options(flatbuffers::Offset<T> made)  // NOLINT(google-explicit-constructor)
        : type(fb::OptionsTraits<T>::enum_value), table(made.Union()) {}
    Options(flatbuffers::Offset<fb::CompositeOptions> made)  // NOLINT(google-explicit-constructor)
        : composite(made) {}
    static Options Custom(const std::vector<int32_t>& values);
    static Options CustomBytes(std::vector<uint8_t> bytes, int version);

    fb::Options type = fb::Options::NONE;
    flatbuffers::Offset<void> table;
    flatbuffers::Offset<fb::CompositeOptions> composite;
    std::vector<uint8_t> custom;
    int version = 1;
  };

  struct TensorEntry {
    // "t0", "t1", ... by default.
    std::string name;
    fb::TensorType type = fb::TensorType::FLOAT32;
    // -1 marks a dynamic dimension. Only constants, variables and inputs need a shape.
    Shape shape;
    // What the file stores for a dynamic dimension.
    int32_t stored_extent = 1;
    std::vector<uint8_t> data;
    std::vector<float> scales;
    std::vector<int64_t> zero_points;
    int quantized_axis = 0;
    flatbuffers::Offset<fb::BlockScheme> blocks;
    bool is_variable = false;
    flatbuffers::Offset<fb::Sparsity> sparsity;
  };

  // These return the new tensor's number.
  int Add(TensorEntry entry);
  int Input(Shape shape, fb::TensorType type = fb::TensorType::FLOAT32);
  template <typename T>
  int Constant(fb::TensorType type, Shape shape, const std::vector<T>& values) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
    return Add({.type = type,
                .shape = std::move(shape),
                .data = {bytes, bytes + values.size() * sizeof(T)}});
  }
  int Floats(Shape shape, const std::vector<float>& values);
  // Floats between -1 and 1, which depend only on the tensor's number and `seed`.
  int RandomFloats(Shape shape, uint32_t seed = 0);
  int Int32s(Shape shape, const std::vector<int32_t>& values);
  int Vector(const std::vector<int32_t>& values);

  // `name` is "CONV_2D" or "custom:Resampler".
  void AddOperator(const std::string& name, const std::vector<int32_t>& inputs,
                   const std::vector<int32_t>& outputs, const Options& options);
  // Adds an operator and its one output, which is float32 until changed through tensor().
  int Apply(const std::string& name, const std::vector<int32_t>& inputs, const Options& options);
  int Apply(const std::string& name, const std::vector<int32_t>& inputs);

  TensorEntry& tensor(int number) { return tensors_[number]; }
  flatbuffers::FlatBufferBuilder& buffer() { return buffer_; }

  // Makes all that was added so far a subgraph for operators to call, and returns its number.
  int EndSubgraph(const std::vector<int32_t>& outputs);
  // Names a subgraph, where 0 is the main graph, and tensors of it by their numbers.
  using Aliases = std::vector<std::pair<std::string, int>>;
  void AddSignature(const std::string& key, int subgraph, const Aliases& inputs = {},
                    const Aliases& outputs = {});
  void AddMetadata(const std::string& name, const std::vector<uint8_t>& bytes);
  // The file, with what was added since as its main graph. Call it once.
  std::string Finish(const std::vector<int32_t>& outputs);

 private:
  flatbuffers::Offset<fb::Tensor> WriteTensor(const TensorEntry& entry, uint32_t buffer_index);

  flatbuffers::FlatBufferBuilder buffer_;
  std::vector<flatbuffers::Offset<fb::Buffer>> buffers_ = {fb::CreateBuffer(buffer_)};
  std::vector<flatbuffers::Offset<fb::Subgraph>> subgraphs_;
  std::vector<flatbuffers::Offset<fb::Signature>> signatures_;
  std::vector<flatbuffers::Offset<fb::Metadata>> metadata_;
  std::vector<TensorEntry> tensors_;
  std::vector<int32_t> inputs_;
  std::vector<flatbuffers::Offset<fb::OperatorCode>> codes_;
  std::vector<flatbuffers::Offset<fb::Operator>> operators_;
};

}  // namespace kiln::tflite
