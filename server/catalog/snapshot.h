#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "plan_format/service/admin.pb.h"
#include "server/catalog/access.h"
#include "server/storage/database.h"

// A whole catalog as an SQLite file, so that an old one is migrated as any catalog is.
namespace kiln {

// For a catalog that is not its own latest state: new versions get numbers above any that a later
// state can have given.
void SkipVersionNumbers(Sql& sql);

// Of one moment.
absl::StatusOr<v1::Snapshot> ExportCatalog(Database& database);

// Whether an export of the database may replace this earlier one: the database is sound, and has
// grown out of it.
absl::Status CheckAncestry(Database& database, std::string_view catalog);

// All or nothing. The files must have been added; what refers to a missing one is left out, unless
// that is published. Refused once anything has been published.
absl::Status ImportCatalog(Database& database, std::string_view catalog,
                           const v1::ImportCatalogRequest& request, const Caller& importer);

}  // namespace kiln
