#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "plan_format/service/admin.pb.h"
#include "server/catalog/access.h"

// Which client certificates count. TLS has checked their authority and their dates.
namespace kiln {

// Of a certificate as PEM. Unauthenticated if it is revoked, or its common name is no ROLE:NAME.
absl::StatusOr<Caller> FindCertificate(Sql& sql, const std::string& pem);

absl::Status RevokeCertificate(Sql& sql, const v1::RevokeCertificateRequest& request);
void ResumeCertificates(Sql& sql);
absl::StatusOr<v1::Revocations> ListRevocations(Sql& sql, const std::string& page = "");

}  // namespace kiln
