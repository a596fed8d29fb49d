#pragma once

#include <string>
#include <vector>

#include "compiler/import/onnx/test_model.h"
#include "plan_format/support/status_matchers.h"

// For tests of models that have no inputs, only initializers.
namespace kiln::onnx {

// Compares the tensor `name`, of any dtype.
inline void ExpectValues(const TestModel& model, const std::string& name, const Shape& shape,
                         const std::vector<float>& values, float tolerance = 1e-5F) {
  SCOPED_TRACE(name);
  ASSERT_OK_AND_ASSIGN(const Tensor result, model.Run({}, {name}));
  ASSERT_OK_AND_ASSIGN(const Tensor floats, Convert(result, DataType::kFloat32));
  EXPECT_EQ(floats.shape, shape);
  EXPECT_THAT(std::vector(floats.As<float>().begin(), floats.As<float>().end()),
              testing::Pointwise(testing::FloatNear(tolerance), values));
}

// Compares the tensor `name` with the floats `reference`, which other operators compute.
inline void ExpectAlike(const TestModel& model, const std::string& name,
                        const std::string& reference) {
  ASSERT_OK_AND_ASSIGN(const Tensor expected, model.Run({}, {reference}));
  ExpectValues(model, name, expected.shape,
               {expected.As<float>().begin(), expected.As<float>().end()});
}

}  // namespace kiln::onnx
