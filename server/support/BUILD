load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "support",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = ["//plan_format/support:status_macros"],
)
