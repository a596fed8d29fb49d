#include "plan_format/plan/agreement.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "plan_format/plan/expected_output.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

Magnitudes MagnitudesOf(const Tensor& tensor) {
  Magnitudes magnitudes;
  double count = 0;
  ReadAsDoubles(tensor, [&](std::span<const double> values) {
    for (const double value : values) {
      if (!std::isfinite(value)) continue;
      magnitudes.mean += std::fabs(value);
      magnitudes.largest = std::max(magnitudes.largest, std::fabs(value));
      ++count;
    }
  });
  magnitudes.mean /= std::max(count, 1.0);
  return magnitudes;
}

absl::Status CheckAgreement(const Tensor& expected, const Tensor& actual,
                            const Tolerance& tolerance) {
  if (expected == actual) return absl::OkStatus();
  if (expected.type != actual.type || expected.shape != actual.shape) {
    return absl::DataLossError(absl::StrCat("it is ", Name(actual.type), ToString(actual.shape),
                                            ", not ", Name(expected.type),
                                            ToString(expected.shape)));
  }
  const bool is_float = IsFloat(expected.type);
  const bool is_quantised = expected.type == DataType::kInt8 || expected.type == DataType::kUint8;
  const double slack =
      is_float       ? tolerance.absolute + tolerance.relative_to_mean * MagnitudesOf(expected).mean
      : is_quantised ? tolerance.steps
                     : 0;
  KILN_ASSIGN_OR_RETURN(const Tensor wide_expected, Convert(expected, DataType::kFloat64));
  KILN_ASSIGN_OR_RETURN(const Tensor wide_actual, Convert(actual, DataType::kFloat64));
  const std::span<const double> wanted = wide_expected.As<double>();
  const std::span<const double> found = wide_actual.As<double>();
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] == found[i] || (std::isnan(wanted[i]) && std::isnan(found[i]))) continue;
    const double allowed = slack + (is_float ? tolerance.relative * std::fabs(wanted[i]) : 0);
    if (std::isfinite(wanted[i]) && std::fabs(found[i] - wanted[i]) <= allowed) continue;
    return absl::DataLossError(absl::StrCat("element ", i, " is ", found[i], ", not ", wanted[i]));
  }
  if (is_float || is_quantised) return absl::OkStatus();
  return absl::DataLossError("an element differs in bits that a double lacks");
}

absl::Status CheckAgreement(std::span<const Tensor> expected, std::span<const Tensor> actual,
                            const Tolerance& tolerance) {
  if (expected.size() != actual.size()) return absl::DataLossError("wrong number of outputs");
  for (size_t i = 0; i < expected.size(); ++i) {
    KILN_RETURN_IF_ERROR(Annotate(CheckAgreement(expected[i], actual[i], tolerance),
                                  absl::StrCat("wrong output ", i)));
  }
  return absl::OkStatus();
}

}  // namespace kiln
