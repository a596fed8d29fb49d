// Graphs that halves get wrong unless the right tensors stay floats.
#include <random>

#include "compiler/graph/interpreter.h"
#include "compiler/lowering/image.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "tests/known_faults/on_device.h"

namespace kiln {
namespace {

class Halves : public OnDevice {
 protected:
  // Evenly from -size to size.
  Tensor Draw(const Shape& shape, float size) {
    Tensor tensor = Tensor::Zeros(DataType::kFloat32, shape);
    for (float& x : tensor.As<float>()) x = size * (static_cast<float>(random_()) * 0x1p-31F - 1);
    return tensor;
  }

  NodeId Input(const Shape& shape, float size = 1) {
    inputs_.push_back(Draw(shape, size));
    return b.Input("x", DataType::kFloat32, shape);
  }

  NodeId Conv(NodeId x, int64_t channels, float size) {
    return b.Conv(x, b.Constant(Draw({3, 3, b.extent(x, -1), channels}, size)), {});
  }

  // Each layer is a kernel of its own at this usage, so its result is in memory.
  void ExpectRightInHalves(NodeId output) {
    b.Output("y", DataType::kFloat32, output);
    ASSERT_OK_AND_ASSIGN(const Graph graph, std::move(b).Finish());
    ASSERT_OK_AND_ASSIGN(const auto expected, Interpreter(graph).Run(inputs_));
    InferenceOptions options = {Precision::kF16};
    options.usage = Usage::kFastSingleAnswer;
    ASSERT_OK_AND_ASSIGN(const auto got, Run(graph, inputs_, options));
    double errors = 0;
    double squares = 0;
    for (size_t i = 0; const double wanted : expected[0].As<float>()) {
      errors += std::pow(got[0].As<float>()[i++] - wanted, 2);
      squares += wanted * wanted;
    }
    EXPECT_LT(std::sqrt(errors / squares), 5e-3);
  }

  GraphBuilder b;

 private:
  std::mt19937 random_{1};
  std::vector<Tensor> inputs_;
};

TEST_P(Halves, LargeValuesBeforeANormalisation) {
  const NodeId large = Conv(Conv(Input({1, 24, 24, 4}), 8, 300), 8, 300);
  const NodeId centred = Sub(b, large, Mean(b, large, {1, 2}));
  ExpectRightInHalves(Mul(b, centred, Rsqrt(b, Mean(b, Square(b, centred), {1, 2}))));
}

TEST_P(Halves, LargeValuesFromAPictureOfBytes) {
  ExpectRightInHalves(Conv(Conv(Conv(Input({1, 24, 24, 4}, 255), 8, 20), 8, 20), 4, 0.01));
}

TEST_P(Halves, TinyValuesThatAreScaledUpLater) {
  const NodeId tiny = Conv(Conv(Conv(Input({1, 24, 24, 4}), 8, 0.002), 8, 0.002), 8, 0.002);
  ExpectRightInHalves(Conv(Conv(tiny, 8, 0.002), 4, 1000));
}

TEST_P(Halves, ComputedSamplingCoordinates) {
  const NodeId offsets = Tanh(b, b.MatMul(Input({1, 60, 4, 16}), b.Constant(Draw({16, 4}, 0.5))));
  const auto along = [&](int64_t channel, double middle) {
    return Mul(b, Add(b, Squeeze(b, SliceAxis(b, offsets, -1, channel, 1), {-1}), 1), middle);
  };
  ExpectRightInHalves(Sample(b, Input({1, 8, 640, 4}), {along(0, 3.5), along(1, 319.5)}, {}));
}

TEST_P(Halves, SmallDifferenceOfLargeValues) {
  const NodeId raised = Add(b, Conv(Input({1, 24, 24, 4}), 4, 0.1), 100);
  std::vector<float> edge(3 * 3 * 4 * 4);
  for (size_t i = 0; i < 16; ++i) edge[i + 16] = -(edge[i] = 1 + static_cast<float>(i % 3));
  ExpectRightInHalves(b.Conv(raised, b.Floats(edge, {3, 3, 4, 4}), {}));
}

KILN_ON_EACH_BACKEND(Halves);

}  // namespace
}  // namespace kiln
