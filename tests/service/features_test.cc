// What a server gives to libraries that lack a feature of the plan format.
#include "plan_format/plan/plan_file.h"
#include "plan_format/protocol/wire.h"
#include "tests/service/fixture.h"

namespace kiln {
namespace {

class PlanFeaturesTest : public ServiceTest {
 protected:
  // As a library asks that reads only the plain format.
  absl::StatusOr<v1::GetPlanResponse> AskWithoutFeatures(const PlanRequest& request) {
    v1::GetPlanRequest asked;
    *asked.mutable_query() = ToWire(request.query());
    asked.mutable_query()->clear_features();
    asked.mutable_query()->mutable_plan_formats()->RemoveLast();
    return admin_.Ask<v1::GetPlanResponse>(asked);
  }
};

TEST_F(PlanFeaturesTest, AModelThatNeedsMoreIsRefusedWithTheLibraryThatItTakes) {
  const PlanRequest request = RequestFor(WideSquareModel());
  ASSERT_OK(Publish("wide", WideSquareModel()));
  EXPECT_ERROR(AskWithoutFeatures(request), "'int64-outputs', which takes version 0.2.0");
  EXPECT_EQ(ListFeatures(Joined(Fetch("new", request).file)).value().size(), 1);
  EXPECT_TRUE(absl::IsFailedPrecondition(AskWithoutFeatures(request).status()));
}

TEST_F(PlanFeaturesTest, OnePlanOfManySignaturesServesEveryLibrary) {
  const PlanRequest request = RequestFor(SignaturesModel());
  const FetchedPlan fetched = Fetch("new", request);
  ASSERT_OK_AND_ASSIGN(const v1::GetPlanResponse response, AskWithoutFeatures(request));
  EXPECT_EQ(response.plan(), fetched.digest.Hex());
  ASSERT_OK_AND_ASSIGN(const Plan plan, fetched.file.Decode());
  EXPECT_EQ(plan.name, "add");
  EXPECT_EQ(plan.other_entry_points.size(), 4);
}

TEST_F(PlanFeaturesTest, AVersionThatAnEarlierServerDescribedGainsItsSignatures) {
  ASSERT_OK(Publish("many", SignaturesModel()));
  const ModelName name = *ModelName::Parse("many");
  EXPECT_EQ(Client("a")->DescribeSignatures(name).value().size(), 5);
  StopServer();
  ASSERT_OK(Database(Catalog()).Change([&](Sql& sql) {
    const std::optional<SqlRow> row = sql.Row("SELECT description, signature FROM members");
    v1::Member member;
    member.ParseFromString(row.value().Text(0));
    member.clear_signatures();
    const std::string text = row.value().Text(1);
    sql.Run("UPDATE members SET description = $1, signature = $2",
            SqlBlob{member.SerializeAsString()}, text.substr(0, text.find("signature ")));
  }));
  StartServer();
  EXPECT_TRUE(Client("a")->DescribeSignatures(name).value().empty());
  // Neither gaining signatures nor publishing the file again counts as a change for apps.
  EXPECT_OK(Publish("many", SignaturesModel() + std::string(8, '\0')));
  EXPECT_OK(Publish("many", SignaturesModel()));
  EXPECT_EQ(Client("a")->DescribeSignatures(name).value().size(), 5);
}

}  // namespace
}  // namespace kiln
