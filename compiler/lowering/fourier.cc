#include "compiler/lowering/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln {
namespace {

// A length up to this is one matrix product.
constexpr int64_t kLongestDirect = 64;
// A longer one gives up a factor of at most this in each stage.
constexpr int64_t kLargestRadix = 32;
// One without such a factor is a single product up to here, since a convolution would cost more.
constexpr int64_t kLongestUnfactored = 256;

// The sign of the exponent.
enum class Direction : int8_t { kForward = -1, kInverse = 1 };

// exp(direction * 2 pi i * power / order). Quarter turns are exact.
std::complex<float> RootOfUnity(Direction direction, int64_t power, int64_t order) {
  power %= order;
  const double angle = 2 * std::numbers::pi * static_cast<int>(direction) *
                       static_cast<double>(power) / static_cast<double>(order);
  std::complex<double> root = std::polar(1.0, angle);
  if (4 * power % order == 0) root = {std::round(root.real()), std::round(root.imag())};
  return std::complex<float>(root);
}

Complex ComplexTable(GraphBuilder& b, int64_t rows, int64_t columns,
                     absl::FunctionRef<std::complex<float>(int64_t, int64_t)> element) {
  if (!b.ok()) return {b.Scalar(0), b.Scalar(0)};
  std::vector<float> real;
  std::vector<float> imaginary;
  for (int64_t i = 0; i < rows * columns; ++i) {
    const std::complex<float> value = element(i / columns, i % columns);
    real.push_back(value.real());
    imaginary.push_back(value.imag());
  }
  return {b.Floats(real, {rows, columns}), b.Floats(imaginary, {rows, columns})};
}

Complex EachPart(const Complex& x, absl::FunctionRef<NodeId(NodeId)> function) {
  Complex result = {function(x.real)};
  if (x.imaginary) result.imaginary = function(*x.imaginary);
  return result;
}

Complex ComplexProduct(GraphBuilder& b, const Complex& x, const Complex& y) {
  const Complex by_real = EachPart(y, [&](NodeId part) { return Mul(b, x.real, part); });
  if (!x.imaginary) return by_real;
  const NodeId real = Sub(b, by_real.real, Mul(b, *x.imaginary, ImaginaryPart(b, y)));
  const NodeId crossed = Mul(b, *x.imaginary, y.real);
  return {real, Add(b, ImaginaryPart(b, by_real), crossed)};
}

// Cuts the last axis, or pads it with zeros.
Complex WithLength(GraphBuilder& b, const Complex& x, int64_t length) {
  Shape shape = b.shape(x.real);
  if (!b.ok()) return x;
  shape.back() = length;
  return EachPart(x, [&](NodeId part) {
    return b.Slice(part, Ints(shape.size(), 0), Ints(shape.size(), 1), shape);
  });
}

Complex Reshaped(GraphBuilder& b, const Complex& x, const Shape& shape) {
  return EachPart(x, [&](NodeId part) { return b.Reshape(part, shape); });
}

// Reads the elements as matrices of this size, and transposes each.
Complex TransposedMatrices(GraphBuilder& b, const Complex& x, int64_t rows, int64_t columns) {
  return EachPart(x, [&](NodeId part) {
    return b.Transpose(b.Reshape(part, {-1, rows, columns}), {0, 2, 1});
  });
}

// The functions below transform the rows of a matrix [any, length].
Complex TransformRows(GraphBuilder& b, const Complex& x, int64_t length, Direction direction);

// The parts lie side by side, so that one real product does the complex one.
Complex TransformDirectly(GraphBuilder& b, const Complex& x, int64_t length, Direction direction) {
  const Complex roots = ComplexTable(b, length, length, [&](int64_t time, int64_t frequency) {
    return RootOfUnity(direction, time * frequency, length);
  });
  const NodeId sines = ImaginaryPart(b, roots);
  NodeId matrix = b.Concat({roots.real, sines}, 1);
  NodeId rows = x.real;
  if (x.imaginary) {
    matrix = b.Concat({matrix, b.Concat({Neg(b, sines), roots.real}, 1)}, 0);
    rows = b.Concat({rows, *x.imaginary}, 1);
  }
  const NodeId both = b.MatMul(rows, matrix);
  return {SliceAxis(b, both, 1, 0, length), SliceAxis(b, both, 1, length, length)};
}

// Cooley and Tukey's step. A row is read as a matrix [radix, rest], whose columns are transformed,
// then turned, and whose rows are transformed. The result is that matrix, column by column.
Complex TransformInStages(GraphBuilder& b, const Complex& x, int64_t radix, int64_t rest,
                          Direction direction) {
  const Complex columns = Reshaped(b, TransposedMatrices(b, x, radix, rest), {-1, radix});
  const Complex first = TransformDirectly(b, columns, radix, direction);
  const Complex twiddles = ComplexTable(b, radix, rest, [&](int64_t frequency, int64_t time) {
    return RootOfUnity(direction, frequency * time, radix * rest);
  });
  const Complex turned = ComplexProduct(b, TransposedMatrices(b, first, rest, radix), twiddles);
  const Complex second = TransformRows(b, Reshaped(b, turned, {-1, rest}), rest, direction);
  return Reshaped(b, TransposedMatrices(b, second, radix, rest), {-1, radix * rest});
}

// Bluestein's way. As 2 t f = t^2 + f^2 - (f - t)^2, the transform is a convolution between two
// products with a chirp. That is computed by transforms whose length is a power of two.
Complex TransformByConvolution(GraphBuilder& b, const Complex& x, int64_t length,
                               Direction direction) {
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  const auto chirp_at = [&](int64_t /*row*/, int64_t time) {
    return RootOfUnity(direction, time * time, 2 * length);
  };
  const Complex chirp = ComplexTable(b, 1, length, chirp_at);
  const Complex filter = ComplexTable(b, 1, padded, [&](int64_t row, int64_t time) {
    const int64_t distance = std::min(time, padded - time);
    return distance < length ? std::conj(chirp_at(row, distance)) / static_cast<float>(padded) : 0;
  });
  const Complex response = TransformRows(b, filter, padded, Direction::kForward);
  const Complex signal = WithLength(b, ComplexProduct(b, x, chirp), padded);
  const Complex spectrum = TransformRows(b, signal, padded, Direction::kForward);
  const Complex filtered =
      TransformRows(b, ComplexProduct(b, spectrum, response), padded, Direction::kInverse);
  return ComplexProduct(b, WithLength(b, filtered, length), chirp);
}

Complex TransformRows(GraphBuilder& b, const Complex& x, int64_t length, Direction direction) {
  if (length <= kLongestDirect) return TransformDirectly(b, x, length, direction);
  for (int64_t radix = kLargestRadix; radix > 1; --radix) {
    if (length % radix == 0) return TransformInStages(b, x, radix, length / radix, direction);
  }
  return length <= kLongestUnfactored ? TransformDirectly(b, x, length, direction)
                                      : TransformByConvolution(b, x, length, direction);
}

bool CheckLength(GraphBuilder& b, int64_t length) {
  if (length < 1) b.Fail("the length of a transform must be positive");
  if (length > kLongestTransform) {
    b.Fail(absl::StrCat("the transform is over the limit of ", kLongestTransform, " points"),
           absl::StatusCode::kResourceExhausted);
  }
  return b.ok();
}

// Applies `function` to a matrix whose rows run along `axis`, and have this length.
Complex AlongAxis(GraphBuilder& b, const Complex& x, int64_t axis, int64_t length,
                  absl::FunctionRef<Complex(const Complex&)> function) {
  const Complex moved = EachPart(x, [&](NodeId part) { return MoveAxis(b, part, axis, -1); });
  Shape shape = b.shape(moved.real);
  if (!b.ok()) return x;
  const Complex rows = function(Reshaped(b, WithLength(b, moved, length), {-1, length}));
  shape.back() = b.extent(rows.real, 1);
  return EachPart(Reshaped(b, rows, shape),
                  [&](NodeId part) { return MoveAxis(b, part, -1, axis); });
}

Complex InverseOfRows(GraphBuilder& b, const Complex& rows, int64_t length) {
  return EachPart(TransformRows(b, rows, length, Direction::kInverse),
                  [&](NodeId part) { return Mul(b, part, 1 / static_cast<double>(length)); });
}

}  // namespace

NodeId ImaginaryPart(GraphBuilder& b, const Complex& x) {
  return x.imaginary ? *x.imaginary : b.Filled(0, b.type(x.real), b.shape(x.real));
}

NodeId Magnitude(GraphBuilder& b, const Complex& x) {
  const NodeId real = Abs(b, x.real);
  const NodeId imaginary = Abs(b, ImaginaryPart(b, x));
  const NodeId larger = Max(b, real, imaginary);
  const NodeId smaller = Min(b, real, imaginary);
  const NodeId quotient = Div(b, smaller, larger);
  // Two zeros or two infinities have no quotient.
  const NodeId ratio = Select(b, Equal(b, smaller, larger), 1, quotient);
  return Mul(b, larger, Sqrt(b, Add(b, Square(b, ratio), 1)));
}

Complex Dft(GraphBuilder& b, const Complex& x, int64_t axis, int64_t length) {
  if (!CheckLength(b, length)) return x;
  return AlongAxis(b, x, axis, length, [&](const Complex& rows) {
    return TransformRows(b, rows, length, Direction::kForward);
  });
}

Complex InverseDft(GraphBuilder& b, const Complex& x, int64_t axis, int64_t length) {
  if (!CheckLength(b, length)) return x;
  return AlongAxis(b, x, axis, length,
                   [&](const Complex& rows) { return InverseOfRows(b, rows, length); });
}

Complex OneSidedDft(GraphBuilder& b, const Complex& x, int64_t axis, int64_t length) {
  return EachPart(Dft(b, x, axis, length),
                  [&](NodeId part) { return SliceAxis(b, part, axis, 0, length / 2 + 1); });
}

// A frequency and its mirror image add equal real parts, so each that has one counts twice.
NodeId InverseOneSidedDft(GraphBuilder& b, const Complex& x, int64_t axis, int64_t length) {
  if (!CheckLength(b, length)) return x.real;
  std::vector<float> counts(length / 2 + 1, 2);
  counts.front() = 1;
  if (length % 2 == 0) counts.back() = 1;
  const NodeId weights = b.Floats(counts, {std::ssize(counts)});
  const auto invert = [&](const Complex& rows) {
    const Complex weighted = EachPart(rows, [&](NodeId part) { return Mul(b, part, weights); });
    return Complex{InverseOfRows(b, WithLength(b, weighted, length), length).real};
  };
  return AlongAxis(b, x, axis, std::ssize(counts), invert).real;
}

}  // namespace kiln
