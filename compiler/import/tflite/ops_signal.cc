// The Fourier transform, and the operators that make real numbers of complex ones.

#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/fourier.h"

namespace kiln::tflite {
namespace {

Outputs RealFft2d(GraphBuilder& b, const Operator& op) {
  const Ints lengths = op.ConstantInts(1, "the lengths", 2);
  Complex spectrum = OneSidedDft(b, {op.Input(0)}, -1, lengths[1]);
  // Converters write a transform along one axis with a single row.
  if (lengths[0] != 1 || b.extent(spectrum.real, -2) != 1)
    spectrum = Dft(b, spectrum, -2, lengths[0]);
  return {spectrum.real, ImaginaryPart(b, spectrum)};
}

Outputs RealOf(GraphBuilder& /*b*/, const Operator& op) { return {op.ComplexInput(0).real}; }

Outputs ImaginaryOf(GraphBuilder& b, const Operator& op) {
  return {ImaginaryPart(b, op.ComplexInput(0))};
}

Outputs MagnitudeOf(GraphBuilder& b, const Operator& op) {
  return {Magnitude(b, op.ComplexInput(0))};
}

constexpr OperatorRule kSignalRules[] = {
    {"COMPLEX_ABS", MagnitudeOf, Results::kComputed, ComplexUse::kTakes},
    {"IMAG", ImaginaryOf, Results::kComputed, ComplexUse::kTakes},
    {"REAL", RealOf, Results::kComputed, ComplexUse::kTakes},
    {"RFFT2D", RealFft2d, Results::kComputed, ComplexUse::kGives},
};

}  // namespace

std::span<const OperatorRule> SignalRules() { return kSignalRules; }

}  // namespace kiln::tflite
