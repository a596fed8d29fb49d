#pragma once

#include <span>

#include "absl/status/status.h"
#include "plan_format/plan/tensor.h"

// Whether two ways of computing a tensor agree, element by element.
namespace kiln {

// A float may be off by the sum of the first three.
struct Tolerance {
  double absolute = 0;
  // Times its own magnitude.
  double relative = 0;
  // Times the mean magnitude of its tensor.
  double relative_to_mean = 0;
  // For integers of 8 bits. Other integers must be equal.
  double steps = 0;
};

// Of the finite elements.
struct Magnitudes {
  double mean = 0;
  double largest = 0;
};
Magnitudes MagnitudesOf(const Tensor& tensor);

// DataLoss that names the first element that differs. A NaN agrees with a NaN, and an infinity with
// itself.
absl::Status CheckAgreement(const Tensor& expected, const Tensor& actual,
                            const Tolerance& tolerance);
absl::Status CheckAgreement(std::span<const Tensor> expected, std::span<const Tensor> actual,
                            const Tolerance& tolerance);

}  // namespace kiln
