#include "tests/end_to_end/models.h"

#include <random>

#include "compiler/import/tflite/model_writer.h"

namespace kiln {

namespace fb = tflite::fb;
using tflite::ModelWriter;

std::string IncrementModel(const Shape& shape) {
  ModelWriter writer;
  const int x = writer.Input(shape);
  writer.tensor(x).name = "x";
  return writer.Finish({writer.Apply("ADD", {x, writer.Floats({1}, {1})})});
}

std::string ConvolutionalModel() {
  ModelWriter writer;
  flatbuffers::FlatBufferBuilder& buffer = writer.buffer();
  int x = writer.Input(kConvolutionalInput);
  x = writer.Apply("CONV_2D", {x, writer.RandomFloats({7, 3, 3, 3}), writer.RandomFloats({7})},
                   fb::CreateConv2DOptions(buffer, fb::Padding::SAME, 2, 2, fb::Activation::RELU));
  const int features = writer.Apply(
      "DEPTHWISE_CONV_2D", {x, writer.RandomFloats({1, 3, 3, 7}), writer.RandomFloats({7})},
      fb::CreateDepthwiseConv2DOptions(buffer, fb::Padding::SAME, 1, 1, 1));
  x = writer.Apply("MAX_POOL_2D", {features},
                   fb::CreatePool2DOptions(buffer, fb::Padding::VALID, 2, 2, 2, 2));
  x = writer.Apply("FULLY_CONNECTED", {x, writer.RandomFloats({5, 63}), writer.RandomFloats({5})},
                   fb::CreateFullyConnectedOptions(buffer));
  x = writer.Apply("SOFTMAX", {x}, fb::CreateSoftmaxOptions(buffer, 0.1F));
  return writer.Finish({x, features});
}

std::string WideModel() {
  ModelWriter writer;
  flatbuffers::FlatBufferBuilder& buffer = writer.buffer();
  const int x = writer.Input(kWideInput);
  std::vector<int32_t> parts = {x};
  for (int width = 1; width <= 9; ++width) {
    parts.push_back(writer.Apply("FULLY_CONNECTED", {x, writer.RandomFloats({width, 301}), -1},
                                 fb::CreateFullyConnectedOptions(buffer)));
  }
  const int joined =
      writer.Apply("CONCATENATION", parts, fb::CreateConcatenationOptions(buffer, 1));
  return writer.Finish({writer.Apply("SOFTMAX", {joined}, fb::CreateSoftmaxOptions(buffer, 0.1F))});
}

std::string OverflowingModel() {
  ModelWriter writer;
  const int thousand = writer.Floats({1}, {1000});
  const int huge =
      writer.Apply("MUL", {writer.Apply("MUL", {writer.Input({4}), thousand}), thousand});
  writer.tensor(huge).name = "huge";
  return writer.Finish({writer.Apply("DIV", {huge, thousand})});
}

std::string LookupModel() {
  ModelWriter writer;
  const int shifted = writer.Apply("SUB", {writer.Input({4}), writer.Floats({1}, {100})});
  const int rows = writer.Apply("CAST", {shifted});
  writer.tensor(rows).type = fb::TensorType::INT32;
  const int found = writer.Apply("GATHER", {writer.RandomFloats({10, 64}), rows});
  return writer.Finish({writer.Apply("FULLY_CONNECTED", {found, writer.RandomFloats({32, 64}), -1},
                                     fb::CreateFullyConnectedOptions(writer.buffer()))});
}

std::string UnsupportedModel() {
  ModelWriter writer;
  const int magnitude = writer.Apply("ABS", {writer.Input({4})});
  writer.tensor(magnitude).name = "magnitude";
  return writer.Finish(
      {writer.Apply("custom:Twiddle", {writer.Apply("custom:Frobnicate", {magnitude})})});
}

Tensor Noise(const Shape& shape) {
  std::mt19937 random(1);
  Tensor tensor = Tensor::Zeros(DataType::kFloat32, shape);
  for (float& value : tensor.As<float>()) value = static_cast<float>(random() % 2001) / 1000 - 1;
  return tensor;
}

}  // namespace kiln
