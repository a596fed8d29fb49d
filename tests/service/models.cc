#include "tests/service/models.h"

#include "compiler/import/tflite/model_writer.h"

namespace kiln {

std::string SmallModel(uint32_t seed, int64_t channels, int pairs) {
  tflite::ModelWriter writer;
  int x = writer.Input({1, 9, 9, channels});
  for (int layer = 0; layer < 2 * pairs; ++layer) {
    const int64_t window = layer % 2 == 0 ? 3 : 1;
    const int weights = writer.RandomFloats({channels, window, window, channels}, seed);
    const int bias = writer.RandomFloats({channels}, seed);
    x = writer.Apply("CONV_2D", {x, weights, bias},
                     tflite::fb::CreateConv2DOptions(writer.buffer(), tflite::fb::Padding::SAME, 1,
                                                     1, tflite::fb::Activation::RELU));
  }
  return writer.Finish({x});
}

std::string MatricesModel() {
  tflite::ModelWriter writer;
  int x = writer.Input({-1, kMatrixWidth});
  for (uint32_t seed = 0; seed < 3; ++seed) {
    x = writer.Apply("FULLY_CONNECTED",
                     {x, writer.RandomFloats({kMatrixWidth, kMatrixWidth}, seed)},
                     tflite::fb::CreateFullyConnectedOptions(writer.buffer()));
  }
  return writer.Finish({x});
}

std::string SignaturesModel() {
  namespace fb = tflite::fb;
  constexpr int64_t kWidth = kSignatureWidth;
  tflite::ModelWriter w;
  std::vector<float> matrix(kWidth * kWidth);
  for (size_t i = 0; i < matrix.size(); ++i) matrix[i] = static_cast<float>(i % 101) / 303 - 0.1F;
  const auto times_matrix = [&](int x) {
    return w.Apply("FULLY_CONNECTED", {x, w.Floats({kWidth, kWidth}, matrix)},
                   fb::CreateFullyConnectedOptions(w.buffer()));
  };
  const auto handle = [&] {
    const auto options = fb::CreateVarHandleOptionsDirect(w.buffer(), "", "total");
    const int tensor = w.Apply("VAR_HANDLE", {}, options);
    w.tensor(tensor).type = fb::TensorType::RESOURCE;
    return tensor;
  };
  const auto total = [&] { return w.Apply("READ_VARIABLE", {handle()}); };
  const auto assign = [&](int x) { w.AddOperator("ASSIGN_VARIABLE", {handle(), x}, {}, {}); };
  assign(w.Floats({1, kWidth}, std::vector<float>(kWidth, 100)));
  const int initialize = w.EndSubgraph({});
  const auto begin = [&] {
    w.AddOperator("CALL_ONCE", {}, {}, fb::CreateCallOnceOptions(w.buffer(), initialize));
  };

  begin();
  const int rows = w.Input({-1, kWidth});
  const int projected = w.Apply("ADD", {times_matrix(rows), total()});
  w.AddSignature("project", w.EndSubgraph({projected}), {{"rows", rows}}, {{"sum", projected}});
  begin();
  w.AddSignature("read", w.EndSubgraph({total()}));
  begin();
  assign(w.Input({1, kWidth}));
  w.AddSignature("store", w.EndSubgraph({}));
  w.AddSignature("broken", w.EndSubgraph({w.Apply("custom:Frobnicate", {w.Input({1, kWidth})})}));
  begin();
  const int x = w.Input({1, kWidth});
  assign(w.Apply("ADD", {total(), x}));
  w.AddSignature("add", 0);
  return w.Finish({times_matrix(x)});
}

std::string WideSquareModel() {
  tflite::ModelWriter writer;
  const int x = writer.Input({1}, tflite::fb::TensorType::INT64);
  const int square = writer.Apply("MUL", {x, x});
  writer.tensor(square).type = tflite::fb::TensorType::INT64;
  return writer.Finish({square});
}

}  // namespace kiln
