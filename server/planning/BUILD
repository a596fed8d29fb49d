load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "planning",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = ["//server/workers"],
)
