#pragma once

#include "server/catalog/census.h"
#include "server/catalog/ledger.h"
#include "server/config.h"
#include "server/planning/checker.h"
#include "server/planning/janitor.h"
#include "server/planning/planner.h"
#include "server/rpc/router.h"

namespace kiln {

// The parts of a running server that its services use.
struct Replica {
  const ServerConfig& config;
  Database& database;
  FileStore& files;
  Ledger& ledger;
  WorkerPool& workers;
  Planner& planner;
  Checker& checker;
  Janitor& janitor;
  Census& census;
};

// Each gives the router the methods of one service. service.proto and admin.proto have the
// contracts.
void AddPlansService(const Replica& replica, Router& router);
void AddTuningService(const Replica& replica, Router& router);
// These four make up Admin.
void AddReleaseMethods(const Replica& replica, Router& router);
void AddFleetMethods(const Replica& replica, Router& router);
void AddCacheMethods(const Replica& replica, Router& router);
void AddAccessMethods(Database& database, Router& router);

}  // namespace kiln
