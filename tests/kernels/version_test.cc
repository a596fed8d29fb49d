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
      {"6", "1439404430c9a1fd4217c198e4a75570b9ca0d5c79dcac360238907afe0dd550"},
      {"7", "55f71cbbc63c75c430d9bd81cd22c8c27d96c9113d80cc25540cb2e86db82aac"},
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
