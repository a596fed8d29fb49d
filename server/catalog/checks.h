#pragma once

#include <optional>
#include <string>

#include "plan_format/protocol/messages.h"
#include "server/storage/database.h"

// The checks that the server has computed, or failed to. One that has no row is pending.
namespace kiln {

// All that a check is computed from.
struct CheckSource {
  // The check that judges any plan of the query.
  static CheckSource OfModel(const PlanQuery& query);
  // That of the kernels of one plan, which this compiler built from these records.
  static CheckSource OfKernels(const PlanQuery& query, const Digest& plan, std::string records);

  bool is_of_kernels() const { return !records.empty(); }

  // It starts with CheckKeyPrefix.
  std::string key;
  PlanQuery query;
  // As FormatRecords writes them.
  std::string records;
};

// This compiler's. An earlier one's checks may have had the faults of its plans.
std::string CheckKeyPrefix();

// It has a file or a failure.
struct ComputedCheck {
  std::string file;
  std::string failure;
  // A failure may have had a passing cause, such as lack of memory.
  bool is_due_again = false;
};
// Nothing also if its file is damaged.
std::optional<ComputedCheck> FindCheck(Sql& sql, const std::string& key);

// It does nothing if the model has gone.
void SaveCheck(Sql& sql, const CheckSource& source, const ComputedCheck& check);
void ForgetFailedChecks(Sql& sql, const Digest& model);

}  // namespace kiln
