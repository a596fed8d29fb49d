load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:server_users"])

kiln_library(
    name = "storage",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//plan_format/service:address",
        "//plan_format/service:wire",
        "//plan_format/support:files",
        "//plan_format/support:names",
        "//plan_format/support:periodic",
        "//plan_format/support:shared_bytes",
        "//server/support",
        "@sys//:curl",
        "@sys//:postgres",
        "@sys//:sqlite",
    ],
)
