#pragma once

#include <string>

#include "absl/status/status.h"
#include "plan_format/service/admin.pb.h"
#include "plan_format/support/periodic.h"
#include "server/storage/database.h"

namespace kiln {

// Posts the decisions that wait in the catalog, in order, until the receiver takes them. It has a
// thread of its own, so a receiver that hangs holds up no rollout.
class Webhook {
 public:
  // HTTPS, or else HTTP to loopback or with `insecure`. No error repeats the URL, which may hold a
  // secret.
  static absl::Status CheckUrl(const std::string& url, bool insecure);
  // In the transaction that makes the decision, so that a crash loses neither without the other.
  static void Enqueue(Sql& sql, const v1::Decision& decision);

  Webhook(Database& database, std::string url, absl::Duration interval);

 private:
  absl::Status SendSome();

  Database& database_;
  const std::string url_;
  Periodic thread_;
};

}  // namespace kiln
