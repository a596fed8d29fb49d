#include "compiler/version.h"

#include "plan_format/support/digest.h"
#include "plan_format/support/status_matchers.h"
#include "tests/kernels/listings.h"

namespace kiln {
namespace {

// Servers and caches keep a request's plan for as long as the version stays the same, so kernels
// that change under one version would reach no device.
TEST(Kernels, ChangeOnlyWithTheCompilersVersion) {
  // Add a row for a new version. A row changes only when the fixed graphs or targets do.
  const std::map<std::string, std::string> digest_of_version = {
      {"6", "6acb2834ef20b2e3815062382fd3598bfc71368357a9eb362541bb4f8a19d428"},
  };
  ASSERT_OK_AND_ASSIGN(const auto listings, ListKernels());
  std::string all;
  for (const auto& [name, text] : listings) all += name + text;
  EXPECT_THAT(digest_of_version,
              testing::Contains(testing::Pair(kCompilerVersion, Digest::Of(all).Hex())))
      << "`./dev kernels` shows what changed. If that is meant, raise kCompilerVersion and add a "
         "row.";
}

}  // namespace
}  // namespace kiln
