#include "server/catalog/certificates.h"

#include <openssl/pem.h>
#include <openssl/x509.h>

#include <memory>

#include "absl/strings/escaping.h"
#include "plan_format/support/environment.h"
#include "plan_format/support/names.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/pages.h"

namespace kiln {
namespace {

constexpr char kNameRule[] =
    "a client certificate's common name is device:NAME, tuner:NAME or admin:NAME";

struct Certificate {
  Caller holder;
  // Not of the certificate's bytes: its holder can spell an ECDSA signature in another way.
  Digest key;
};

absl::StatusOr<Caller> HolderOf(const std::string& name) {
  const size_t colon = name.find(':');
  const absl::StatusOr<Role> role = ParseName(name.substr(0, colon), Role::kAdmin);
  if (!role.ok() || colon == std::string::npos) return absl::InvalidArgumentError(kNameRule);
  return Caller{absl::CHexEscape(name), *role};
}

// Of what OpenSSL has allocated, which this frees. A negative size is its way to fail.
std::string TakeBytes(unsigned char* bytes, int size) {
  std::string taken = size > 0 ? std::string(bytes, bytes + size) : "";
  OPENSSL_free(bytes);
  return taken;
}

absl::StatusOr<Certificate> ParseCertificate(const std::string& pem) {
  const std::unique_ptr<BIO, int (*)(BIO*)> source(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  // Without a password, an encrypted block would make OpenSSL ask the terminal for one.
  const std::unique_ptr<X509, void (*)(X509*)> x509(
      PEM_read_bio_X509(source.get(), nullptr, nullptr, const_cast<char*>("")), X509_free);
  if (!x509) return absl::InvalidArgumentError("that is no certificate in PEM");
  const X509_NAME* subject = X509_get_subject_name(x509.get());
  const int place = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  if (place < 0) return absl::InvalidArgumentError(kNameRule);
  unsigned char* name = nullptr;
  const int name_size =
      ASN1_STRING_to_UTF8(&name, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, place)));
  KILN_ASSIGN_OR_RETURN(Caller holder, HolderOf(TakeBytes(name, name_size)));
  unsigned char* key = nullptr;
  const int key_size = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(x509.get()), &key);
  return Certificate{std::move(holder), Digest::Of(TakeBytes(key, key_size))};
}

absl::StatusOr<std::string> SubjectOf(const v1::RevokeCertificateRequest& request) {
  if (request.name().empty() == request.certificate().empty())
    return absl::InvalidArgumentError("give either ROLE:NAME or a certificate");
  if (request.name().empty()) {
    KILN_ASSIGN_OR_RETURN(const Certificate certificate, ParseCertificate(request.certificate()));
    return certificate.key.Hex();
  }
  KILN_ASSIGN_OR_RETURN(const Caller holder, HolderOf(request.name()));
  return holder.name;
}

}  // namespace

absl::StatusOr<Caller> FindCertificate(Sql& sql, const std::string& pem) {
  absl::StatusOr<Certificate> certificate = ParseCertificate(pem);
  if (!certificate.ok()) return absl::UnauthenticatedError(certificate.status().message());
  Caller& holder = certificate->holder;
  if (sql.Row("SELECT 1 FROM revoked_certificates WHERE subject IN ($1, $2)", holder.name,
              certificate->key)) {
    return absl::UnauthenticatedError("the certificate of " + holder.name + " is revoked");
  }
  const auto restore =
      sql.Row("SELECT importer FROM restores WHERE suspends_certificates = 1 ORDER BY time DESC");
  holder.is_suspended = restore && restore->Text(0) != holder.name;
  return holder;
}

absl::Status RevokeCertificate(Sql& sql, const v1::RevokeCertificateRequest& request) {
  KILN_ASSIGN_OR_RETURN(const std::string subject, SubjectOf(request));
  sql.Run("INSERT INTO revoked_certificates VALUES ($1, $2) ON CONFLICT DO NOTHING", subject,
          WallTime());
  return absl::OkStatus();
}

void ResumeCertificates(Sql& sql) { sql.Run("UPDATE restores SET suspends_certificates = 0"); }

absl::StatusOr<v1::Revocations> ListRevocations(Sql& sql, const std::string& page) {
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> after, SplitPage(page, 2));
  KILN_ASSIGN_OR_RETURN(const int64_t time, PageNumber(after[0]));
  SqlRows rows = sql.Run(
      "SELECT subject, revoked FROM revoked_certificates WHERE (revoked, subject) > ($1, $2) "
      "ORDER BY revoked, subject LIMIT $3",
      time, after[1], kLongPage + 1);
  v1::Revocations list;
  if (CutPage(rows, kLongPage))
    list.set_next_page(absl::StrCat(rows.back().Integer(1), ",", rows.back().Text(0)));
  list.set_all_suspended(
      sql.Row("SELECT 1 FROM restores WHERE suspends_certificates = 1").has_value());
  for (const SqlRow& row : rows) {
    v1::Revocation& revocation = *list.add_revoked();
    revocation.set_subject(row.Text(0));
    revocation.set_revoked_unix_us(row.Integer(1));
  }
  return list;
}

}  // namespace kiln
