load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "tuning_store",
    hdrs = ["tuning_store.h"],
    deps = ["//plan_format/support:digest"],
)

kiln_library(
    name = "requests",
    srcs = [
        "proposals.cc",
        "request.cc",
        "tuning.cc",
    ],
    hdrs = [
        "proposals.h",
        "request.h",
        "tuning.h",
    ],
    deps = [
        ":tuning_store",
        "//compiler",
        "//compiler/import",
        "//plan_format/service:messages",
    ],
)

kiln_test(
    name = "proposals_test",
    deps = [
        ":requests",
    ],
)
