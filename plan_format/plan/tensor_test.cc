#include "plan_format/plan/tensor.h"

#include <algorithm>
#include <cmath>

#include "plan_format/support/half.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

template <typename T>
Tensor VectorOf(DataType type, const std::vector<T>& values) {
  Tensor tensor = Tensor::Zeros(type, {static_cast<int64_t>(values.size())});
  std::ranges::copy(values, tensor.As<T>().begin());
  return tensor;
}

Tensor Doubles(const std::vector<double>& values) { return VectorOf(DataType::kFloat64, values); }

TEST(TensorTest, CountsAndPrintsShapes) {
  EXPECT_EQ(ElementCount({}), 1);
  EXPECT_EQ(ElementCount({INT64_MAX, INT64_MAX, 0}), 0);
  EXPECT_EQ(Tensor::Zeros(DataType::kInt16, {2, 3}).bytes.size(), 12);
  EXPECT_EQ(ToString(Shape{1, 224}), "[1, 224]");
}

TEST(ConvertTest, SmallNumbersSurviveEveryPairOfTypes) {
  const Tensor original = Doubles({0, 1, 100});
  const int numeric_types = static_cast<int>(DataType::kBool);
  for (int i = 0; i < numeric_types * numeric_types; ++i) {
    ASSERT_OK_AND_ASSIGN(const Tensor first, Convert(original, DataType(i / numeric_types)));
    ASSERT_OK_AND_ASSIGN(const Tensor second, Convert(first, DataType(i % numeric_types)));
    ASSERT_OK_AND_ASSIGN(const Tensor back, Convert(second, DataType::kFloat64));
    EXPECT_EQ(back, original) << Name(first.type) << " to " << Name(second.type);
  }
}

TEST(ConvertTest, IntegersRefuseWhatTheyCannotHold) {
  EXPECT_OK(Convert(Doubles({-128, 127}), DataType::kInt8));
  EXPECT_ERROR(Convert(Doubles({0, 128}), DataType::kInt8), "element 1 is 128, which int8 cannot");
  EXPECT_ERROR(Convert(Doubles({0.5}), DataType::kInt32), "is 0.5");
  EXPECT_ERROR(Convert(Doubles({std::nan("")}), DataType::kInt32), "is nan");
  EXPECT_ERROR(Convert(Doubles({0x1p63}), DataType::kInt64), "int64 cannot hold");
  EXPECT_ERROR(Convert(VectorOf<int32_t>(DataType::kInt32, {-1}), DataType::kUint64), "is -1");
}

TEST(ConvertTest, AFiniteDoubleNeverBecomesAnInfiniteFloat) {
  EXPECT_OK(Convert(Doubles({3e38, 1e-200, -HUGE_VAL, std::nan("")}), DataType::kFloat32));
  EXPECT_ERROR(Convert(Doubles({-1e200}), DataType::kFloat32), "is -1e+200, which float32 cannot");
}

TEST(ConvertTest, AnythingButZeroIsTrue) {
  ASSERT_OK_AND_ASSIGN(const Tensor flags, Convert(Doubles({0, -0.0, 0.1, 256}), DataType::kBool));
  EXPECT_THAT(flags.bytes, testing::ElementsAre(0, 0, 1, 1));
}

TEST(HalfTest, EveryFiniteHalfRoundTripsAndTiesGoToEven) {
  constexpr uint16_t kInfinity = 0x7c00;
  for (uint16_t half = 0; half < kInfinity; ++half) {
    const float value = HalfToFloat(half);
    ASSERT_EQ(FloatToHalf(value), half);
    ASSERT_EQ(FloatToHalf(-value), half | 0x8000);
    const float next = half + 1 == kInfinity ? 65536.0F : HalfToFloat(half + 1);
    ASSERT_EQ(FloatToHalf((value + next) / 2), half + half % 2);
  }
  EXPECT_EQ(HalfToFloat(0x3c00), 1.0F);
  EXPECT_EQ(HalfToFloat(0x0001), 0x1p-24F);
  EXPECT_TRUE(std::isnan(HalfToFloat(FloatToHalf(std::nanf("")))));
}

}  // namespace
}  // namespace kiln
