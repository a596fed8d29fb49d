// Complex tensors and random operators.

#include "compiler/import/tflite/testing.h"

namespace kiln::tflite {
namespace {

using SignalTest = ImportedModelTest;

TEST_F(SignalTest, ASpectrumIsMovedAndThenTakenApart) {
  const int spectrum = w.Apply("RFFT2D", {Counting({2, 3}), w.Vector({2, 4})});
  const int flat = w.Apply("RESHAPE", {Typed(spectrum, Type::COMPLEX64), w.Vector({-1})});
  Expect(w.Apply("REAL", {Typed(flat, Type::COMPLEX64)}), {6}, {21, -4, 7, -9, 0, -3});
  Expect(w.Apply("IMAG", {flat}), {6}, {0, -7, 0, 0, 3, 0});
  Expect(w.Apply("COMPLEX_ABS", {flat}), {6}, {21, 8.06226F, 7, 9, 3, 3});
  Check();
}

TEST_F(SignalTest, OtherUsesOfComplexTensorsAreRefused) {
  const int spectrum = w.Apply("RFFT2D", {w.Input({1, 4}), w.Vector({1, 4})});
  const int square = w.Apply("MUL", {Typed(spectrum, Type::COMPLEX64), spectrum});
  w.Apply("REAL", {Typed(w.Floats({1}, {1, 2}), Type::COMPLEX64)});
  EXPECT_THAT(ImportStatus(Typed(square, Type::COMPLEX64)),
              testing::AllOf(IsErrorWith("MUL on COMPLEX64"), IsErrorWith("REAL on COMPLEX64"),
                             IsErrorWith("not supported in an input or output")));
}

TEST_F(SignalTest, RandomOperatorsStayInTheirRanges) {
  const auto seeds = fb::CreateRandomOptions(buffer, 1, 2);
  Expect(w.Apply("FLOOR", {w.Apply("RANDOM_UNIFORM", {w.Vector({2, 2})}, seeds)}), {2, 2},
         {0, 0, 0, 0});
  const int normal = w.Apply("RANDOM_STANDARD_NORMAL", {w.Vector({2})}, seeds);
  Expect(w.Apply("SIGN", {w.Apply("ABS", {normal})}), {2}, {1, 1});
  const int logits = Input({2, 2}, {0, 100, 100, 0});
  Expect(Typed(w.Apply("MULTINOMIAL", {logits, w.Int32s({}, {2})}, seeds), Type::INT64), {2, 2},
         {1, 1, 0, 0});
  Check();
}

}  // namespace
}  // namespace kiln::tflite
