#include "compiler/import/tflite/model_writer.h"

#include <algorithm>
#include <random>
#include <string_view>
#include <utility>

namespace kiln::tflite {
namespace {

constexpr std::string_view kCustomPrefix = "custom:";
constexpr uint32_t kSchemaVersion = 3;

// A name that is no builtin's gets the first code that is free.
fb::Builtin BuiltinNamed(const std::string& name) {
  if (name.starts_with(kCustomPrefix)) return fb::Builtin::CUSTOM;
  const auto& codes = fb::EnumValuesBuiltin();
  const auto* found = std::ranges::find(codes, name, fb::EnumNameBuiltin);
  return static_cast<fb::Builtin>(found - std::begin(codes));
}

}  // namespace

ModelWriter::Options ModelWriter::Options::Custom(const std::vector<int32_t>& values) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
  return CustomBytes({bytes, bytes + values.size() * sizeof(int32_t)}, 1);
}

ModelWriter::Options ModelWriter::Options::CustomBytes(std::vector<uint8_t> bytes, int version) {
  Options options;
  options.custom = std::move(bytes);
  options.version = version;
  return options;
}

int ModelWriter::Add(TensorEntry entry) {
  if (entry.name.empty()) entry.name = 't' + std::to_string(tensors_.size());
  tensors_.push_back(std::move(entry));
  return static_cast<int>(tensors_.size()) - 1;
}

int ModelWriter::Input(Shape shape, fb::TensorType type) {
  return inputs_.emplace_back(Add({.type = type, .shape = std::move(shape)}));
}

int ModelWriter::Floats(Shape shape, const std::vector<float>& values) {
  return Constant(fb::TensorType::FLOAT32, std::move(shape), values);
}

int ModelWriter::RandomFloats(Shape shape, uint32_t seed) {
  std::seed_seq seeds = {seed, static_cast<uint32_t>(tensors_.size())};
  std::mt19937 random(seeds);
  std::vector<float> values(ElementCount(shape));
  for (float& value : values) value = static_cast<float>(random() % 2001) / 1000 - 1;
  return Floats(std::move(shape), values);
}

int ModelWriter::Int32s(Shape shape, const std::vector<int32_t>& values) {
  return Constant(fb::TensorType::INT32, std::move(shape), values);
}

int ModelWriter::Vector(const std::vector<int32_t>& values) {
  return Int32s({std::ssize(values)}, values);
}

void ModelWriter::AddOperator(const std::string& name, const std::vector<int32_t>& inputs,
                              const std::vector<int32_t>& outputs, const Options& options) {
  const fb::Builtin code = BuiltinNamed(name);
  const auto short_code =
      static_cast<int8_t>(std::min(code, fb::Builtin::PLACEHOLDER_FOR_GREATER_OP_CODES));
  const char* custom_name = code == fb::Builtin::CUSTOM ? &name[kCustomPrefix.size()] : nullptr;
  const auto more =
      options.composite.IsNull() ? fb::MoreOptions::NONE : fb::MoreOptions::CompositeOptions;
  operators_.push_back(fb::CreateOperatorDirect(buffer_, codes_.size(), &inputs, &outputs,
                                                options.type, options.table, &options.custom, 0, 0,
                                                more, options.composite.Union()));
  codes_.push_back(
      fb::CreateOperatorCodeDirect(buffer_, short_code, custom_name, options.version, code));
}

int ModelWriter::Apply(const std::string& name, const std::vector<int32_t>& inputs,
                       const Options& options) {
  const int output = Add({});
  AddOperator(name, inputs, {output}, options);
  return output;
}

int ModelWriter::Apply(const std::string& name, const std::vector<int32_t>& inputs) {
  return Apply(name, inputs, {});
}

flatbuffers::Offset<fb::Tensor> ModelWriter::WriteTensor(const TensorEntry& entry,
                                                         uint32_t buffer_index) {
  const std::vector<int32_t> signature(entry.shape.begin(), entry.shape.end());
  std::vector<int32_t> shape = signature;
  std::ranges::replace(shape, -1, entry.stored_extent);
  flatbuffers::Offset<fb::Quantization> quantization;
  if (!entry.scales.empty() || !entry.blocks.IsNull()) {
    const auto scheme = entry.blocks.IsNull() ? fb::Scheme::NONE : fb::Scheme::BlockScheme;
    quantization = fb::CreateQuantizationDirect(buffer_, &entry.scales, &entry.zero_points, scheme,
                                                entry.blocks.Union(), entry.quantized_axis);
  }
  return fb::CreateTensorDirect(buffer_, &shape, entry.type, buffer_index, entry.name.c_str(),
                                quantization, entry.is_variable, entry.sparsity, &signature);
}

int ModelWriter::EndSubgraph(const std::vector<int32_t>& outputs) {
  std::vector<flatbuffers::Offset<fb::Tensor>> tensors;
  for (const TensorEntry& entry : tensors_) {
    tensors.push_back(WriteTensor(entry, entry.data.empty() ? 0 : buffers_.size()));
    if (!entry.data.empty()) buffers_.push_back(fb::CreateBufferDirect(buffer_, &entry.data));
  }
  subgraphs_.push_back(
      fb::CreateSubgraphDirect(buffer_, &tensors, &inputs_, &outputs, &operators_));
  tensors_.clear();
  inputs_.clear();
  operators_.clear();
  return static_cast<int>(subgraphs_.size());
}

void ModelWriter::AddSignature(const std::string& key, int subgraph, const Aliases& inputs,
                               const Aliases& outputs) {
  const auto write = [&](const Aliases& aliases) {
    std::vector<flatbuffers::Offset<fb::TensorMap>> tables;
    for (const auto& [name, tensor] : aliases) {
      tables.push_back(fb::CreateTensorMapDirect(buffer_, name.c_str(), tensor));
    }
    return tables;
  };
  const auto input_tables = write(inputs);
  const auto output_tables = write(outputs);
  signatures_.push_back(
      fb::CreateSignatureDirect(buffer_, &input_tables, &output_tables, key.c_str(), subgraph));
}

void ModelWriter::AddMetadata(const std::string& name, const std::vector<uint8_t>& bytes) {
  metadata_.push_back(fb::CreateMetadataDirect(buffer_, name.c_str(), buffers_.size()));
  buffers_.push_back(fb::CreateBufferDirect(buffer_, &bytes));
}

std::string ModelWriter::Finish(const std::vector<int32_t>& outputs) {
  EndSubgraph(outputs);
  // The main graph comes first.
  std::ranges::rotate(subgraphs_, subgraphs_.end() - 1);
  fb::FinishModelBuffer(
      buffer_, fb::CreateModelDirect(buffer_, kSchemaVersion, &codes_, &subgraphs_, &buffers_,
                                     metadata_.empty() ? nullptr : &metadata_,
                                     signatures_.empty() ? nullptr : &signatures_));
  return {reinterpret_cast<const char*>(buffer_.GetBufferPointer()), buffer_.GetSize()};
}

}  // namespace kiln::tflite
