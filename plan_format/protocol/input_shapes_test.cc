#include "plan_format/protocol/input_shapes.h"

#include "plan_format/protocol/rollout.h"
#include "plan_format/protocol/wire.h"
#include "plan_format/support/status_matchers.h"

namespace kiln {
namespace {

using NamedShapes = std::map<std::string, Shape>;

const NamedShapes kUpTo512 = {{"ids", {1, UpTo(512)}}, {"mask", {1, UpTo(512)}}};

v1::Member TextMember() {
  v1::Member member;
  for (const DeclaredInput& input : std::vector<DeclaredInput>{{.name = "ids", .shape = {-1, -1}},
                                                               {.name = "mask", .shape = {-1, -1}},
                                                               {.name = "z", .shape = {-1, 3}}}) {
    *member.add_inputs() = ToWire(input);
  }
  *member.mutable_input_shapes() = ToWire(PlanOptions{.input_shapes = kUpTo512}).input_shapes();
  return member;
}

TEST(PublishedShapesTest, ServeALoadWithoutShapesOrWithOnesThatTheyHold) {
  for (const NamedShapes& asked : std::vector<NamedShapes>{
           {}, {{"ids", {1, 1}}}, {{"1", {1, 512}}, {"z", {1, 3}}}, {{"ids", {1, UpTo(512)}}}}) {
    EXPECT_EQ(OptionsForMember(TextMember(), {.input_shapes = asked}).input_shapes, kUpTo512);
  }
}

TEST(PublishedShapesTest, LeaveAnyOtherLoadItsOwn) {
  for (const NamedShapes& asked : std::vector<NamedShapes>{{{"ids", {1, 513}}},
                                                           {{"ids", {2, 8}}},
                                                           {{"ids", {1, 0}}},
                                                           {{"ids", {1, UpTo(64)}}},
                                                           {{"z", {2, 3}}},
                                                           {{"typo", {1, 8}}}}) {
    EXPECT_EQ(OptionsForMember(TextMember(), {.input_shapes = asked}).input_shapes, asked);
  }
  PlanOptions on_gpu = {.input_shapes = {{"ids", {1, 8}}}};
  on_gpu.inference.output_formats["0"].object = ObjectType::kGlBuffer;
  EXPECT_EQ(OptionsForMember(TextMember(), on_gpu).input_shapes, on_gpu.input_shapes);
}

TEST(PublishedShapesTest, AreProvenByACheckAtAShapeThatTheyHold) {
  v1::Member member = TextMember();
  v1::GivenCheck& check = *member.add_checks();
  check.set_file("short");
  *check.mutable_options() = ToWire(PlanOptions{.input_shapes = {{"ids", {1, 8}}}});
  EXPECT_EQ(GivenCheckFor(member, OptionsForMember(member, {})), "short");
  EXPECT_EQ(GivenCheckFor(member, {.input_shapes = {{"ids", {1, 600}}}}), "");
}

}  // namespace
}  // namespace kiln
