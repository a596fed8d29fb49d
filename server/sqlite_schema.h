#pragma once

#include "absl/status/status.h"
#include "server/sqlite.h"

namespace kiln {

// Applies the migrations that the catalog lacks, all or none. A newer schema is refused.
absl::Status MigrateCatalog(SqliteDatabase& database);

}  // namespace kiln
