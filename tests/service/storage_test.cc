// The contracts of the two seams.
#include <algorithm>
#include <thread>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/storage/schema.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

class StorageTest : public ServiceTest {
 protected:
  void SetUp() override {
    std::filesystem::create_directories(config_.data);
    ASSERT_OK(Migrate(database_, kFirst));
  }

  int64_t Rows() {
    return database_.Read([](Sql& sql) { return sql.Number("SELECT count(*) FROM t"); }).value();
  }

  static constexpr std::array kFirst = {
      "CREATE TABLE t (n BIGINT PRIMARY KEY, s TEXT, b BYTEA, r DOUBLE PRECISION)"};
  Database database_{Catalog()};
};

TEST_F(StorageTest, ValuesComeBackAsTheyWent) {
  const std::string text = "'); DROP TABLE t; -- $1 \\ \xc3\xa9";
  const std::string bytes("\0\xff\\x", 4);
  ASSERT_OK(database_.Change([&](Sql& sql) {
    sql.Run("INSERT INTO t VALUES ($1, $2, $3, $4)", INT64_MIN, text, SqlBlob{bytes}, 0.1);
  }));
  const SqlRow row =
      database_.Read([](Sql& sql) { return sql.Run("SELECT * FROM t"); }).value().at(0);
  EXPECT_EQ(row.Integer(0), INT64_MIN);
  EXPECT_EQ(row.Text(1), text);
  EXPECT_EQ(row.Text(2), bytes);
  EXPECT_EQ(row.Real(3), 0.1);
}

TEST(Schema, EveryTableIsExportedUnlessItDescribesOneInstallation) {
  std::vector<std::string> others;
  for (const char* migration : CatalogMigrations()) {
    for (absl::string_view line : absl::StrSplit(migration, '\n')) {
      if (!absl::ConsumePrefix(&line, "  CREATE TABLE ")) continue;
      const std::string table(line.substr(0, line.find(' ')));
      if (std::ranges::count(kExportedTables, table) == 0) others.push_back(table);
    }
  }
  EXPECT_EQ(absl::StrJoin(others, " "),
            "identity counters file_parts leases orphans segments plan_segments notices");
}

TEST_F(StorageTest, AFailedOrDryTransactionLeavesNothing) {
  const auto insert = [](Sql& sql) { sql.Run("INSERT INTO t (n) VALUES (1)"); };
  EXPECT_OK(database_.Transact(Access::kDryRun, insert));
  EXPECT_FALSE(database_.Change([&](Sql& sql) { insert(sql), insert(sql); }).ok());
  EXPECT_ERROR(database_.Change([&](Sql& sql) { return insert(sql), absl::AbortedError("no"); }),
               "no");
  EXPECT_EQ(Rows(), 0);
}

TEST_F(StorageTest, WritersOfDifferentReplicasTakeTurns) {
  std::vector<std::jthread> replicas;
  for (int i = 0; i < 4; ++i) {
    replicas.emplace_back([&] {
      Database own(Catalog());
      for (int j = 0; j < 20; ++j) {
        EXPECT_OK(own.Change([](Sql& sql) {
          sql.Run("INSERT INTO t (n) VALUES ($1)", sql.Number("SELECT max(n) FROM t") + 1);
        }));
      }
    });
  }
  replicas.clear();
  EXPECT_EQ(Rows(), 80);
}

TEST_F(StorageTest, MigrationsKeepDataApplyWholeAndRefuseTheFuture) {
  ASSERT_OK(database_.Change([](Sql& sql) { sql.Run("INSERT INTO t (n) VALUES (1)"); }));
  const char* second = "ALTER TABLE t ADD COLUMN more BIGINT NOT NULL DEFAULT 5";
  EXPECT_FALSE(Migrate(database_, {{kFirst[0], second, "NONSENSE"}}).ok());
  ASSERT_OK(Migrate(database_, {{kFirst[0], second}}));
  EXPECT_EQ(database_.Read([](Sql& sql) { return sql.Number("SELECT more FROM t"); }).value(), 5);
  EXPECT_ERROR(Migrate(database_, kFirst), "schema version 2");
}

TEST_F(StorageTest, BlobsAreWrittenReadInPartListedAndRemoved) {
  const auto blobs = Blobs();
  EXPECT_TRUE(absl::IsNotFound(blobs->Read("a.1", 0, 1).status()));
  ASSERT_OK(blobs->Put("a.1", std::string("ab\0def", 6)));
  EXPECT_EQ(blobs->Read("a.1", 1, 3).value(), std::string("b\0d", 3));
  EXPECT_EQ(blobs->Read("a.1", 4, 100).value(), "ef");
  EXPECT_EQ(blobs->Read("a.1", 9, 1).value(), "");
  EXPECT_THAT(blobs->List().value(), testing::ElementsAre("a.1"));
  EXPECT_OK(blobs->Remove("a.1"));
  EXPECT_OK(blobs->Remove("a.1"));
  EXPECT_THAT(blobs->List().value(), testing::IsEmpty());
}

TEST_F(StorageTest, ABlobOfSeveralPartsIsWhole) {
  constexpr size_t kPart = 64 << 20;
  std::string bytes(kPart + 3, 'a');
  bytes.replace(kPart - 2, 4, "bcde");
  const auto blobs = Blobs();
  ASSERT_OK(blobs->Put("a.1", bytes));
  EXPECT_EQ(blobs->Read("a.1", kPart - 3, 100).value(), "abcdea");
  EXPECT_THAT(blobs->List().value(), testing::ElementsAre("a.1"));
}

TEST_F(StorageTest, AListingIsWholeBeyondOnePage) {
  const auto blobs = Blobs();
  for (int i = 0; i < 1001; ++i) ASSERT_OK(blobs->Put(std::to_string(i), "x"));
  EXPECT_EQ(blobs->List().value().size(), 1001);
}

}  // namespace
}  // namespace kiln
