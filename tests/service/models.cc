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

}  // namespace kiln
