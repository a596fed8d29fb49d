load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "catalog",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//compiler/requests",
        "//compiler/requests:record_text",
        "//server/storage",
        "@sys//:crypto",
    ],
)
