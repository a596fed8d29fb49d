#include <random>

#include "plan_format/protocol/address.h"
#include "plan_format/protocol/chunks.h"
#include "plan_format/protocol/http.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/protocol/methods.h"
#include "plan_format/protocol/overload.h"
#include "plan_format/protocol/rollout.h"
#include "plan_format/protocol/signing.h"
#include "plan_format/protocol/wire.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

TEST(ModelNameTest, TheTagDefaultsToLatest) {
  EXPECT_EQ(ModelName::Parse("selfie")->ToString(), "selfie:latest");
  EXPECT_EQ(ModelName::Parse("a.b_c-1:v2")->tag, "v2");
  EXPECT_EQ(ModelName::Parse("camera/faces@12")->ToString(), "camera/faces@12");
  EXPECT_EQ(ModelName::Parse("camera/faces")->Whole().ToString(), "camera:latest");
}

TEST(ModelNameTest, RefusesWhatIsNoName) {
  for (const char* text : {"", ":v1", "a:", "a:b:c", "../a", "a b", "-a", "a\n", "a/", "a/b/c",
                           "a@0", "a@+1", "a@x", "a:b@1"}) {
    EXPECT_ERROR(ModelName::Parse(text), "is not NAME[/MEMBER]") << text;
  }
  EXPECT_FALSE(ModelName::Parse(std::string(129, 'a')).ok());
}

TEST(MethodsTest, EachHasARequestTypeOfItsOwnAndStreamsPieces) {
  for (const Method* method : AllMethods()) {
    EXPECT_EQ(&MethodOf(method->input_type()), method) << method->name();
    if (!method->client_streaming()) continue;
    EXPECT_EQ(method->input_type()->FindFieldByNumber(1)->name(), "data");
    EXPECT_EQ(method->input_type()->FindFieldByNumber(2)->name(), "digest");
  }
}

TEST(SigningTest, OnlyAnUntouchedStatementOfTheRightTypeAndKeyOpens) {
  const std::vector keys = {*SigningKey::FromSecret(RandomHex(32)),
                            *SigningKey::FromSecret(RandomHex(32))};
  v1::Mapping mapping;
  mapping.set_name("net:latest");
  v1::Signed sealed = Sign(mapping, keys);
  EXPECT_OK(OpenSigned(sealed, {}, mapping));
  EXPECT_OK(OpenSigned(sealed, {{RandomHex(32), keys[1].public_key()}}, mapping));
  EXPECT_ERROR(OpenSigned(sealed, {{RandomHex(32)}}, mapping), "not signed by a pinned key");
  v1::Offer offer;
  EXPECT_ERROR(OpenSigned(sealed, {}, offer), "not valid");
  sealed.mutable_statement()->back() ^= 1;
  EXPECT_ERROR(OpenSigned(sealed, {}, mapping), "not valid");
}

TEST(RolloutTest, TakesItsShareAndKeepsThoseThatItHas) {
  v1::Mapping mapping;
  mapping.mutable_candidate()->set_number(2);
  std::vector<bool> has_candidate(2000);
  for (const int percent : {0, 10, 50, 99}) {
    mapping.set_percent(percent);
    for (size_t i = 0; i < has_candidate.size(); ++i) {
      const bool has = VersionFor(mapping, std::to_string(i)).number() == 2;
      EXPECT_TRUE(has || !has_candidate[i]);
      has_candidate[i] = has;
    }
    EXPECT_NEAR(std::ranges::count(has_candidate, true), 20 * percent, 60);
    EXPECT_NE(VersionFor(mapping, "").number(), 2);
  }
}

TEST(AddressTest, KnowsLoopback) {
  for (const char* text : {"localhost:1", "127.0.0.1:0", "127.9.9.9:65535", "[::1]:80"}) {
    EXPECT_TRUE(Address::Parse(text)->IsLoopback()) << text;
  }
  for (const char* text : {"0.0.0.0:1", "[::]:1", "192.0.2.1:1", "127.0.0.1.example:1"}) {
    EXPECT_FALSE(Address::Parse(text)->IsLoopback()) << text;
  }
}

TEST(AddressTest, RefusesOtherForms) {
  for (const char* text : {"", "host", ":80", "host:", "host:65536", "::1:80", "http://host:80"}) {
    EXPECT_ERROR(Address::Parse(text), "is not HOST:PORT") << text;
  }
}

TEST(CanonicalFormTest, IsFixedBecauseStoredKeysHoldIt) {
  EXPECT_EQ(CanonicalForm(PlanOptions()), "f32");
  EXPECT_EQ(CanonicalForm(PlanOptions{{Precision::kF16}, {{"x", {1, 2}}}, {"y"}}),
            "f16 shape 1:x=1,2 output 1:y");
}

TEST(WireTest, AQueryComesBackWhateverBytesItsNamesHold) {
  const PlanQuery sent{Digest::Of("model"),
                       {.name = "\xff GPU"},
                       {{Precision::kF16}, {{"\xfe", {1, 8}}}, {"b\xff", "a"}}};
  v1::PlanQuery wire;
  ASSERT_TRUE(wire.ParseFromString(ToWire(sent).SerializeAsString()));
  ASSERT_OK_AND_ASSIGN(const PlanQuery received, FromWire(wire));
  EXPECT_EQ(received.model, sent.model);
  EXPECT_EQ(received.gpu, sent.gpu);
  EXPECT_EQ(CanonicalForm(received.options), CanonicalForm(sent.options));
}

TEST(WireTest, TheClientMustReadTheServersPlanFormat) {
  v1::PlanQuery wire = ToWire(PlanQuery());
  wire.set_plan_formats(0, 99);
  EXPECT_ERROR(FromWire(wire), "reads plan formats [99, 2]");
  wire.add_plan_formats(kPlainPlanFormat);
  EXPECT_OK(FromWire(wire));
}

TEST(WireTest, AnUnknownOptionIsRefused) {
  v1::PlanQuery wire = ToWire(PlanQuery());
  ASSERT_TRUE(wire.mutable_options()->ParseFromString("\x78\x01"));  // Field 15 is 1.
  EXPECT_ERROR(FromWire(wire), "too old");
}

TEST(WireTest, ImpossibleSegmentsAreRefused) {
  const auto check = [](std::vector<FileSegment> segments) {
    return FromWire(ToWire(PlanManifest{.segments = std::move(segments)})).status();
  };
  EXPECT_OK(check({{0, 8}, {8, 0}, {64, 1}}));
  EXPECT_ERROR(check({{0, 8}, {7, 8}}), "overlap");
  EXPECT_ERROR(check({{64, UINT64_MAX}}), "10 GiB");
}

TEST(WireTest, ChunksAreCompressedOnlyWhenAllowedAndWorthIt) {
  const std::string zeros(kChunkBytes, '\0');
  std::string noise(1000, '\0');
  std::mt19937 random(1);
  for (char& byte : noise) byte = static_cast<char>(random());
  EXPECT_TRUE(PackChunk(zeros, true).has_zstd());
  EXPECT_FALSE(PackChunk(zeros, false).has_zstd());
  EXPECT_FALSE(PackChunk(noise, true).has_zstd());

  std::string file;
  ASSERT_OK(AppendChunk(PackChunk(zeros, true), file));
  ASSERT_OK(AppendChunk(PackChunk(noise, true), file));
  EXPECT_TRUE(file == zeros + noise);

  v1::Chunk cut = PackChunk(zeros, true);
  cut.mutable_zstd()->pop_back();
  EXPECT_ERROR(AppendChunk(cut, file), "damaged");
}

TEST(Http, CarriesEveryMethodOfADeviceThatIsNoStream) {
  std::vector<std::string> expected, listed;
  for (const Method* method : AllMethods()) {
    if (method->service()->name() == "Plans" && !method->server_streaming())
      expected.push_back(PathOf(*method) + method->input_type()->full_name());
  }
  for (const auto [name, request_type] : kHttpMethods)
    listed.push_back(absl::StrCat(kHttpMethodsPath, name, request_type));
  EXPECT_EQ(listed, expected);
}

TEST(Http, AFailureArrivesWhole) {
  for (const absl::Status& failure :
       {absl::NotFoundError("no\nsuch name"), absl::DataLossError(""),
        absl::ResourceExhaustedError("too large"), OverloadError("busy", absl::Milliseconds(70))}) {
    EXPECT_EQ(FailureFromHttp(HttpStatusOf(failure), HttpBodyOf(failure)), failure);
  }
  for (const char* foreign : {"", "<html>", "kiln-error 0\nfine", "kiln-error"})
    EXPECT_TRUE(absl::IsUnavailable(FailureFromHttp(404, foreign))) << foreign;
}

}  // namespace
}  // namespace kiln
