load("//bazel:kiln.bzl", "kiln_library", "kiln_shared_library")

package(default_visibility = ["//:executor_users"])

cc_library(
    name = "headers",
    hdrs = glob(["include/kiln/*"]),
    includes = ["include"],
    visibility = ["//visibility:public"],
)

kiln_library(
    name = "boundary",
    hdrs = ["boundary.h"],
    deps = [":headers", "//plan_format/plan"],
)

kiln_library(
    name = "api",
    exclude = ["boundary.h"],
    visibility = ["//visibility:public"],
    alwayslink = True,
    deps = [":boundary", ":headers", "//executor", "//executor/runtime"],
)

kiln_shared_library(
    name = "libkiln_executor",
    deps = [":api"],
)
