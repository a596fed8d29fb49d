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
    deps = [
        ":headers",
        "//plan_format:load_errors",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "api",
    srcs = [
        "descriptions.cc",
        "descriptions.h",
        "errors.cc",
        "executor.cc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":boundary",
        ":headers",
        "//executor",
        "//plan_format:plan_file",
        "//plan_format/support:fork_guard",
        "//plan_format/support:shared_bytes",
    ],
    alwayslink = True,
)

kiln_shared_library(
    name = "libkiln_executor",
    deps = [":api"],
)
