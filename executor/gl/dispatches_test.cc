#include "executor/gl/dispatches.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace kiln::gl {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

template <typename T>
std::vector<T> Scheduled(T Dispatch::*field, const Plan& plan) {
  std::vector<T> values;
  for (const Dispatch& dispatch : ScheduleDispatches(plan)) values.push_back(dispatch.*field);
  return values;
}

TEST(DispatchesTest, ChangesOnlyWhatDiffers) {
  const Plan plan{.buffers = std::vector<Buffer>(4),
                  .operations = {{.kernel = 0, .buffers = {0, 1}, .scalars = {1}},
                                 {.kernel = 0, .buffers = {0, 2, 3}, .scalars = {2}},
                                 {.kernel = 1, .buffers = {0}, .scalars = {3}},
                                 {.kernel = 1, .buffers = {0, 2, 3}, .scalars = {3}}}};
  EXPECT_THAT(Scheduled(&Dispatch::changes_program, plan), ElementsAre(true, false, true, false));
  EXPECT_THAT(Scheduled(&Dispatch::changes_scalars, plan), ElementsAre(true, true, false, false));
  EXPECT_THAT(Scheduled(&Dispatch::changed_bindings, plan),
              ElementsAre(ElementsAre(0, 1), ElementsAre(1, 2), IsEmpty(), IsEmpty()));
}

TEST(DispatchesTest, FlushesByThePolicyButNotJustBeforeTheWait) {
  Plan plan{.operations = std::vector<GPUOperation>(4)};
  EXPECT_THAT(Scheduled(&Dispatch::then_flush, plan), testing::Each(false));
  plan.flush.every_operations = 2;
  EXPECT_THAT(Scheduled(&Dispatch::then_flush, plan), ElementsAre(false, true, false, false));
}

}  // namespace
}  // namespace kiln::gl
