#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "plan_format/plan/plan.h"

// What a check knows of one tensor, and how far a device's may be from that.
namespace kiln {

// Of all the elements of a tensor.
struct Totals {
  // The L2 norm of the finite ones.
  double norm = 0;
  uint64_t non_finite_count = 0;
};

// The largest ErrorOf that a right plan has.
struct OutputTolerance {
  double with_floats = 0;
  double with_halves = 0;
};

// Near a tie, rounding decides an index or a comparison, so this share of them may differ.
inline constexpr double kShareOfTies = 0.02;

struct ExpectedOutput {
  // Positions in the tensor as it is laid out, and the values there.
  std::vector<uint32_t> positions;
  std::vector<double> values;
  std::optional<Totals> totals;
  OutputTolerance tolerance;
};

// The first and the last of `size` positions, and between them one from each of some equal
// stretches: `count` in all, ascending, or all if there are no more.
std::vector<uint32_t> SamplePositions(uint64_t size, uint64_t count);

// With that many of its values and its totals. The tolerance is left 0.
ExpectedOutput Summarize(const Tensor& tensor, uint64_t sample_count);

double ElementOf(const Tensor& tensor, uint64_t position);
// Shows all the elements, some at a time, so that no tensor is copied whole.
void ReadAsDoubles(const Tensor& tensor, absl::FunctionRef<void(std::span<const double>)> take);
Totals TotalsOf(const Tensor& tensor);
// Whether both are finite, both NaN or the same infinity.
bool AreOfOneKind(double a, double b);

// For floats, the relative L2 error of the values or that of the norm, whichever is larger. For
// 8-bit integers, the root mean square of what exceeds one step, over 128 steps. For other integers
// and bools, the share of values that differ. Infinite if a value is not of the kind expected.
// The positions must lie in the tensor.
double ErrorOf(const ExpectedOutput& expected, const Tensor& output);

// DataLoss if the error is too large for a plan of that precision, and InvalidArgument if a
// position lies outside the tensor.
absl::Status Judge(const ExpectedOutput& expected, const Tensor& output, Precision precision);

// The InvalidArgument error for a check that cannot judge a plan.
absl::Status ForeignCheckError();

}  // namespace kiln
