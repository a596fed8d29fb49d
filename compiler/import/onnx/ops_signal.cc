// Fourier transforms, their windows, and mel filters.
#include <cmath>
#include <numbers>

#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/fourier.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln::onnx {
namespace {

// The last axis holds a real part, and perhaps an imaginary one.
Complex SplitParts(GraphBuilder& b, NodeId x) {
  const int64_t parts = b.extent(x, -1);
  if (parts != 1 && parts != 2) b.Fail("the last axis of a signal must have 1 or 2 elements");
  Complex signal = {Take(b, x, -1, 0)};
  if (parts == 2) signal.imaginary = Take(b, x, -1, 1);
  return signal;
}

NodeId JoinParts(GraphBuilder& b, const Complex& x) {
  return Stack(b, {x.real, ImaginaryPart(b, x)}, -1);
}

NodeId LowerDft(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const int64_t given_axis = call.opset() < 20 ? call.Int("axis", 1)
                             : call.Has(2)     ? call.ConstantInt(2, "the axis")
                                               : -2;
  const int axis = b.Axis(given_axis, b.rank(x));
  const Complex signal = SplitParts(b, x);
  const int64_t extent = b.extent(signal.real, axis);
  const bool is_inverse = call.Flag("inverse");
  const bool is_one_sided = call.Flag("onesided");
  int64_t length = is_inverse && is_one_sided ? 2 * (extent - 1) : extent;
  if (call.Has(1)) length = call.ConstantInt(1, "the length");
  if (!is_one_sided) return JoinParts(b, (is_inverse ? InverseDft : Dft)(b, signal, axis, length));
  if (!is_inverse) return JoinParts(b, OneSidedDft(b, signal, axis, length));
  return Unsqueeze(b, InverseOneSidedDft(b, signal, axis, length), {-1});
}

NodeId LowerStft(GraphBuilder& b, Call& call) {
  NodeId x = call.InputOfRank(0, 2, 3);
  // PyTorch's exporter leaves the last axis of a real signal out.
  if (b.rank(x) == 2) x = Unsqueeze(b, x, {2});
  const int64_t samples = b.extent(x, 1);
  const int64_t step = call.ConstantInt(1, "the frame step");
  int64_t length = call.Has(2) ? b.extent(call.InputOfRank(2, 1, 1), 0) : samples;
  if (call.Has(3)) length = call.ConstantInt(3, "the frame length");
  if (step < 1 || length < 1 || length > samples) {
    return b.Fail("the frames must move forwards and fit the signal");
  }
  const NodeId starts =
      Mul(b, Iota(b, (samples - length) / step + 1, 0, 2), static_cast<double>(step));
  const NodeId positions = Add(b, starts, Iota(b, length));
  const auto frames_of = [&](NodeId part) {
    const NodeId frames = b.Gather(part, positions, 1);
    return call.Has(2) ? Mul(b, frames, b.Reshape(call.Input(2), {length})) : frames;
  };
  Complex frames = SplitParts(b, x);
  frames.real = frames_of(frames.real);
  if (frames.imaginary) frames.imaginary = frames_of(*frames.imaginary);
  return JoinParts(b, (call.Flag("onesided", true) ? OneSidedDft : Dft)(b, frames, 2, length));
}

NodeId WithOutputDatatype(GraphBuilder& b, Call& call, NodeId x) {
  const DataType type = call.Type("output_datatype", DataType::kFloat32);
  return call.Typed(Cast(b, x, type), type);
}

// mean - first * cos(angle) + second * cos(2 * angle), over one turn.
NodeId CosineWindow(GraphBuilder& b, Call& call, double mean, double first, double second = 0) {
  const int64_t size = call.ConstantInt(0, "the size");
  const int64_t period = call.Flag("periodic", true) ? size : size - 1;
  const NodeId angles = Mul(b, Cast(b, Iota(b, size), ValueType::kFloat),
                            2 * std::numbers::pi / static_cast<double>(period));
  NodeId window = Sub(b, mean, Mul(b, Unary(b, ScalarOp::kCos, angles), first));
  if (second != 0) {
    window = Add(b, window, Mul(b, Unary(b, ScalarOp::kCos, Mul(b, angles, 2)), second));
  }
  return WithOutputDatatype(b, call, window);
}

NodeId LowerHannWindow(GraphBuilder& b, Call& call) { return CosineWindow(b, call, 0.5, 0.5); }

NodeId LowerHammingWindow(GraphBuilder& b, Call& call) {
  if (call.opset() < 29) return CosineWindow(b, call, 25.0 / 46, 21.0 / 46);
  const float alpha = call.Float("alpha", 0.54F);
  return CosineWindow(b, call, alpha, call.Float("beta", 0.46F));
}

NodeId LowerBlackmanWindow(GraphBuilder& b, Call& call) {
  return CosineWindow(b, call, 0.42, 0.5, 0.08);
}

// The bins of the transform at which the triangles start, peak and end: two more than there are
// triangles. They are evenly spaced in mels, which are a multiple of log(1 + hertz / 700).
NodeId MelCorners(GraphBuilder& b, Call& call, int64_t triangles, int64_t length) {
  constexpr double kCornerHertz = 700;
  const double rate = call.ConstantFloat(2, "the sample rate");
  const double low = std::log1p(call.ConstantFloat(3, "the lower edge") / kCornerHertz);
  const double high = std::log1p(call.ConstantFloat(4, "the upper edge") / kCornerHertz);
  if (!(rate > 0 && low >= 0 && high >= low)) {
    return b.Fail("the sample rate must be positive, and the edges in order from 0 up");
  }
  const double step = (high - low) / static_cast<double>(triangles + 2);
  std::vector<float> corners(triangles + 2);
  for (size_t i = 0; i < corners.size(); ++i) {
    const double hertz = kCornerHertz * std::expm1(low + static_cast<double>(i) * step);
    corners[i] = static_cast<float>(std::floor(static_cast<double>(length + 1) * hertz / rate));
  }
  return b.Floats(corners, {triangles + 2});
}

NodeId LowerMelWeightMatrix(GraphBuilder& b, Call& call) {
  const int64_t triangles = call.ConstantInt(0, "the number of mel bins");
  const int64_t length = call.ConstantInt(1, "the length");
  if (triangles < 0 || triangles > kLongestTransform || length < 0) {
    return b.Fail("the number of mel bins or the length is out of range");
  }
  const NodeId corners = MelCorners(b, call, triangles, length);
  const NodeId bins = Cast(b, Iota(b, length / 2 + 1, 0, 2), ValueType::kFloat);
  const NodeId peaks = SliceAxis(b, corners, 0, 1, triangles);
  // A side without width is as one of a single bin.
  const auto side = [&](int64_t first_foot) {
    const NodeId feet = SliceAxis(b, corners, 0, first_foot, triangles);
    return Max(b, Abs(b, Sub(b, peaks, feet)), 1);
  };
  const NodeId rising = side(0);
  const NodeId falling = side(2);
  const NodeId width = Select(b, Less(b, bins, peaks), rising, falling);
  const NodeId heights = Div(b, Sub(b, width, Abs(b, Sub(b, bins, peaks))), width);
  return WithOutputDatatype(b, call, Relu(b, heights));
}

}  // namespace

OperatorTable SignalOperators() {
  return {
      {"BlackmanWindow", LowerBlackmanWindow},   {"DFT", LowerDft},
      {"HammingWindow", LowerHammingWindow},     {"HannWindow", LowerHannWindow},
      {"MelWeightMatrix", LowerMelWeightMatrix}, {"STFT", LowerStft},
  };
}

}  // namespace kiln::onnx
