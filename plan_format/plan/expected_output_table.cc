#include "plan_format/plan/expected_output_table.h"

#include <cmath>

namespace kiln {
namespace {

struct Samples {
  std::vector<uint32_t> positions;
  std::vector<double> values;
};

// Whether the two lists go together.
bool AddSamples(const flatbuffers::Vector<uint32_t>* positions,
                const flatbuffers::Vector<double>* values, ExpectedOutput& expected) {
  if (positions != nullptr)
    expected.positions.insert(expected.positions.end(), positions->begin(), positions->end());
  if (values != nullptr)
    expected.values.insert(expected.values.end(), values->begin(), values->end());
  return expected.positions.size() == expected.values.size();
}

}  // namespace

flatbuffers::Offset<fb::ExpectedOutput> Pack(flatbuffers::FlatBufferBuilder& builder,
                                             const ExpectedOutput& expected) {
  Samples finite;
  Samples others;
  for (size_t i = 0; i < expected.values.size(); ++i) {
    Samples& samples = std::isfinite(expected.values[i]) ? finite : others;
    samples.positions.push_back(expected.positions[i]);
    samples.values.push_back(expected.values[i]);
  }
  const Totals totals = expected.totals.value_or(Totals{.norm = -1});
  const bool is_finite = totals.non_finite_count == 0;
  return fb::CreateExpectedOutputDirect(
      builder, &finite.positions, &finite.values, is_finite ? totals.norm : -1, &others.positions,
      &others.values, totals.non_finite_count, is_finite ? 0 : totals.norm,
      expected.tolerance.with_floats, expected.tolerance.with_halves);
}

absl::StatusOr<ExpectedOutput> Unpack(const fb::ExpectedOutput& table) {
  ExpectedOutput expected = {.tolerance = {table.float_tolerance(), table.half_tolerance()}};
  if (!AddSamples(table.positions(), table.values(), expected) ||
      !AddSamples(table.non_finite_positions(), table.non_finite_values(), expected)) {
    return ForeignCheckError();
  }
  if (table.non_finite_count() > 0) {
    expected.totals = {table.finite_norm(), table.non_finite_count()};
  } else if (table.norm() >= 0) {
    expected.totals = {.norm = table.norm()};
  }
  return expected;
}

}  // namespace kiln
