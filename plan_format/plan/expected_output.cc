#include "plan_format/plan/expected_output.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "plan_format/plan/seeded_values.h"

namespace kiln {
namespace {

// A float output whose norm is below this is judged as if it had this norm.
constexpr double kLeastNorm = 1e-3;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

uint64_t CountOf(const Tensor& tensor) { return tensor.bytes.size() / SizeOf(tensor.type); }

// A conversion to doubles cannot fail.
void ReadElements(const Tensor& tensor, uint64_t first, std::span<double> elements) {
  Convert(tensor.type, &tensor.bytes[first * SizeOf(tensor.type)], DataType::kFloat64,
          elements.data(), elements.size())
      .IgnoreError();
}

double FloatError(const ExpectedOutput& expected, const Tensor& output, double error_norm,
                  double sample_norm) {
  if (!expected.totals) return error_norm / std::max(kLeastNorm, sample_norm);
  const Totals found = TotalsOf(output);
  if (found.non_finite_count != expected.totals->non_finite_count) return kInfinity;
  const double norm = expected.totals->norm;
  // A sparse output may have little but zeros among its samples.
  const double typical = norm * std::sqrt(static_cast<double>(expected.values.size()) /
                                          static_cast<double>(CountOf(output)));
  return std::max(error_norm / std::max({kLeastNorm, sample_norm, typical}),
                  std::fabs(found.norm - norm) / std::max(kLeastNorm, norm));
}

}  // namespace

std::vector<uint32_t> SamplePositions(uint64_t size, uint64_t count) {
  count = std::min(size, count);
  std::vector<uint32_t> positions(count);
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t first = i * size / count;
    positions[i] = first + SeededBits(size, i) % ((i + 1) * size / count - first);
  }
  if (count > 1) {
    positions.front() = 0;
    positions.back() = size - 1;
  }
  return positions;
}

ExpectedOutput Summarize(const Tensor& tensor, uint64_t sample_count) {
  ExpectedOutput summary = {.positions = SamplePositions(CountOf(tensor), sample_count),
                            .totals = TotalsOf(tensor)};
  for (const uint32_t at : summary.positions) summary.values.push_back(ElementOf(tensor, at));
  // Doubles can be too large to square.
  if (!std::isfinite(summary.totals->norm)) summary.totals.reset();
  return summary;
}

double ElementOf(const Tensor& tensor, uint64_t position) {
  double element = 0;
  ReadElements(tensor, position, {&element, 1});
  return element;
}

void ReadAsDoubles(const Tensor& tensor, absl::FunctionRef<void(std::span<const double>)> take) {
  std::array<double, 1024> block{};
  for (uint64_t first = 0; first < CountOf(tensor); first += block.size()) {
    const std::span<double> elements(block.data(), std::min(block.size(), CountOf(tensor) - first));
    ReadElements(tensor, first, elements);
    take(elements);
  }
}

Totals TotalsOf(const Tensor& tensor) {
  Totals totals;
  double squares = 0;
  ReadAsDoubles(tensor, [&](std::span<const double> elements) {
    for (const double element : elements) {
      if (std::isfinite(element)) {
        squares += element * element;
      } else {
        ++totals.non_finite_count;
      }
    }
  });
  totals.norm = std::sqrt(squares);
  return totals;
}

bool AreOfOneKind(double a, double b) {
  return a == b || (std::isnan(a) && std::isnan(b)) || (std::isfinite(a) && std::isfinite(b));
}

double ErrorOf(const ExpectedOutput& expected, const Tensor& output) {
  if (output.bytes.empty()) return 0;
  const bool is_quantised = output.type == DataType::kInt8 || output.type == DataType::kUint8;
  double error_norm = 0;
  double sample_norm = 0;
  double differing = 0;
  for (size_t i = 0; i < expected.values.size(); ++i) {
    const double wanted = expected.values[i];
    const double found = ElementOf(output, expected.positions[i]);
    if (!AreOfOneKind(wanted, found)) return kInfinity;
    if (!std::isfinite(wanted)) continue;
    const double difference = std::max(std::fabs(found - wanted) - (is_quantised ? 1 : 0), 0.0);
    error_norm = std::hypot(error_norm, difference);
    sample_norm = std::hypot(sample_norm, wanted);
    differing += difference > 0 ? 1 : 0;
  }
  if (IsFloat(output.type)) return FloatError(expected, output, error_norm, sample_norm);
  const auto count = static_cast<double>(std::max<size_t>(expected.values.size(), 1));
  return is_quantised ? error_norm / (128 * std::sqrt(count)) : differing / count;
}

absl::Status Judge(const ExpectedOutput& expected, const Tensor& output, Precision precision) {
  const auto is_outside = [&](uint32_t position) { return position >= CountOf(output); };
  if (std::ranges::any_of(expected.positions, is_outside)) return ForeignCheckError();
  const bool has_halves = precision != Precision::kF32 || output.type == DataType::kFloat16;
  const double tolerance =
      has_halves ? expected.tolerance.with_halves : expected.tolerance.with_floats;
  const double error = ErrorOf(expected, output);
  if (error <= tolerance) return absl::OkStatus();
  if (std::isinf(error)) return absl::DataLossError("its NaNs or infinities are not the model's");
  return absl::DataLossError(absl::StrCat("its error is ", error, ", and may be ", tolerance));
}

absl::Status ForeignCheckError() {
  return absl::InvalidArgumentError("the self-check is damaged or belongs to another model");
}

}  // namespace kiln
