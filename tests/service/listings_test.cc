// No answer grows with the catalog, and pages add up to the whole.
#include <set>

#include "absl/time/clock.h"
#include "client/cli/admin/answer.h"
#include "server/catalog/drivers.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

class ListingsTest : public ServiceTest {
 protected:
  static constexpr int kRows = 1100;

  void SetUp() override {
    StartServer();
    ASSERT_OK(Publish("net", model_));
    Fetch("a", request_);
    ASSERT_OK(Database(Catalog()).Change([&](Sql& sql) {
      for (int i = 0; i < kRows; ++i) {
        const std::string name = absl::StrCat("name", i);
        sql.Run("INSERT INTO tags VALUES ('net', $1, 1, 0, 0, 1, '')", name);
        sql.Run(
            "INSERT INTO members SELECT name, $1, member, model, description, signature, "
            "published FROM members WHERE name = 'net' AND version = 1",
            i + 2);
        sql.Run("INSERT INTO tokens VALUES ($1, $1, 'device', 1, 0)", name);
        sql.Run("INSERT INTO revoked_certificates VALUES ($1, $2)", name, i / 7);
        sql.Run("INSERT INTO audit_log VALUES ($1, '', '', '', '')", i + 1);
        sql.Run("INSERT INTO tuning_records VALUES ('', $1, $2, 1, 1)", name, SqlBlob{"c"});
        if (i % 8 == 0) RecordDriver(sql, {.name = name, .driver = {"1"}});
      }
    }));
  }

  // `rows` is the size of one of the response's lists.
  template <typename Request, typename Response>
  void ExpectPages(int (Response::*rows)() const, int page, int all) {
    EXPECT_EQ((AskPages<Response>(admin_, Request(), /*all=*/false).value().*rows)(), page);
    EXPECT_EQ((AskPages<Response>(admin_, Request(), /*all=*/true).value().*rows)(), all);
    EXPECT_TRUE(absl::IsInvalidArgument(Ask<Request>("page: 'x\\0'").status()));
  }
};

TEST_F(ListingsTest, EachComesInPages) {
  constexpr int kDrivers = (kRows + 7) / 8 + 1;
  ExpectPages<v1::ListModelsRequest>(&v1::ListModelsResponse::tags_size, 1000, kRows + 1);
  ExpectPages<v1::ListModelsRequest>(&v1::ListModelsResponse::models_size, 1000, kRows + 1);
  ExpectPages<v1::ListRolloutsRequest>(&v1::Rollouts::rollouts_size, 100, kRows + 1);
  ExpectPages<v1::ListTokensRequest>(&v1::Tokens::tokens_size, 1000, kRows);
  ExpectPages<v1::ListRevocationsRequest>(&v1::Revocations::revoked_size, 1000, kRows);
  ExpectPages<v1::ReadAuditLogRequest>(&v1::AuditLog::entries_size, 100, kRows + 3);
  ExpectPages<v1::ListDevicesRequest>(&v1::ListDevicesResponse::classes_size, 100, kDrivers);
  ExpectPages<v1::ShowGridRequest>(&v1::Grid::cells_size, 40 * 8, kDrivers * 8);
}

TEST_F(ListingsTest, ALargeCatalogIsCountedInTheBackground) {
  // The server counted as it started, before the records were there.
  for (const absl::Time end = absl::Now() + absl::Minutes(2); Stats().tuning_records() != kRows;) {
    ASSERT_LT(absl::Now(), end);
    absl::SleepFor(absl::Milliseconds(50));
  }
  // Each count has its own time, and the background makes none within 5 s of another.
  const absl::Time start = absl::Now();
  std::set<int64_t> counts;
  for (int call = 0; call < 20; ++call) counts.insert(Stats().counted_unix_us());
  EXPECT_LE(counts.size(), 2 + (absl::Now() - start) / absl::Seconds(5));
}

}  // namespace
}  // namespace kiln
