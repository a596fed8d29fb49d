#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/storage/database.h"

namespace kiln {

// What is wrong with the catalog's storage, or else with rows that contradict each other. An error
// means that the database could not be reached.
absl::StatusOr<std::vector<std::string>> FindCatalogFaults(Database& database);

}  // namespace kiln
