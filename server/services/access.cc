#include "server/catalog/certificates.h"
#include "server/services/replica.h"

namespace kiln {

void AddAccessMethods(Database& database, Router& router) {
  router.On([&](const v1::CreateTokenRequest& request, Exchange&) {
    return database.Change(
        [&](Sql& sql) { return CreateToken(sql, request.name(), request.role()); });
  });
  router.On([&](const v1::RevokeTokenRequest& request, Exchange&) {
    return database.Transact(ChangeUnless(request.dry_run()),
                             [&](Sql& sql) -> absl::StatusOr<v1::Tokens> {
                               KILN_RETURN_IF_ERROR(RevokeToken(sql, request.name()));
                               return ListTokens(sql);
                             });
  });
  router.On([&](const v1::ListTokensRequest& request, Exchange&) {
    return database.Read([&](Sql& sql) { return ListTokens(sql, request.page()); });
  });
  router.On([&](const v1::ResumeTokensRequest& request, Exchange&) {
    return database.Change([&](Sql& sql) -> absl::StatusOr<v1::Tokens> {
      KILN_RETURN_IF_ERROR(ResumeTokens(sql, request));
      return ListTokens(sql);
    });
  });

  router.On([&](const v1::RevokeCertificateRequest& request, Exchange&) {
    return database.Transact(ChangeUnless(request.dry_run()),
                             [&](Sql& sql) -> absl::StatusOr<v1::Revocations> {
                               KILN_RETURN_IF_ERROR(RevokeCertificate(sql, request));
                               return ListRevocations(sql);
                             });
  });
  router.On([&](const v1::ResumeCertificatesRequest&, Exchange&) {
    return database.Change([&](Sql& sql) {
      ResumeCertificates(sql);
      return ListRevocations(sql);
    });
  });
  router.On([&](const v1::ListRevocationsRequest& request, Exchange&) {
    return database.Read([&](Sql& sql) { return ListRevocations(sql, request.page()); });
  });

  router.On([&](const v1::AddKeyRequest&, Exchange&) {
    return database.Change([&](Sql& sql) -> absl::StatusOr<v1::Keys> {
      KILN_RETURN_IF_ERROR(AddKey(sql));
      return ListKeys(sql);
    });
  });
  router.On([&](const v1::RetireKeyRequest& request, Exchange&) {
    return database.Transact(ChangeUnless(request.dry_run()),
                             [&](Sql& sql) -> absl::StatusOr<v1::Keys> {
                               KILN_RETURN_IF_ERROR(RetireKey(sql, request.key()));
                               return ListKeys(sql);
                             });
  });
  router.On([&](const v1::ListKeysRequest&, Exchange&) { return database.Read(ListKeys); });

  router.On([&](const v1::ReadAuditLogRequest& request, Exchange&) {
    return database.Read([&](Sql& sql) { return ReadAuditLog(sql, request); });
  });
}

}  // namespace kiln
