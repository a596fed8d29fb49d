load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "services",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//server:config",
        "//server/planning",
        "//server/rpc",
    ],
)
