#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "plan_format/support/periodic.h"
#include "server/storage/database.h"

namespace kiln {

// Work that other replicas leave alone while this object lives, or for 5 s after its process died.
class ReplicaLease {
 public:
  // Null if another has it.
  static absl::StatusOr<std::unique_ptr<ReplicaLease>> TryTake(Database& database,
                                                               const std::string& work);
  ~ReplicaLease();

  // For a server that knows itself to be the only one.
  static void BreakAll(Sql& sql);

 private:
  ReplicaLease(Database& database, std::string work, std::string holder);

  Database& database_;
  const std::string work_;
  const std::string holder_;
  Periodic renewal_;
};

}  // namespace kiln
