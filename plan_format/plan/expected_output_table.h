#pragma once

#include "plan_format/plan/companions_generated.h"
#include "plan_format/plan/expected_output.h"

// An ExpectedOutput as the files of companions.fbs hold it.
namespace kiln {

flatbuffers::Offset<fb::ExpectedOutput> Pack(flatbuffers::FlatBufferBuilder& builder,
                                             const ExpectedOutput& expected);

// A tolerance that the table does not give is negative.
absl::StatusOr<ExpectedOutput> Unpack(const fb::ExpectedOutput& table);

}  // namespace kiln
