load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "tuning_store",
    hdrs = ["tuning_store.h"],
    deps = ["//plan_format/service:messages"],
)

kiln_library(
    name = "record_text",
    srcs = ["record_text.cc"],
    hdrs = ["record_text.h"],
    deps = [":tuning_store"],
)

kiln_library(
    name = "requests",
    srcs = [
        "advisor.cc",
        "compilable.cc",
        "launch_cost.cc",
        "proposals.cc",
        "request.cc",
        "self_check.cc",
        "tuning.cc",
    ],
    hdrs = [
        "advisor.h",
        "compilable.h",
        "launch_cost.h",
        "proposals.h",
        "request.h",
        "self_check.h",
        "tuning.h",
    ],
    deps = [
        ":tuning_store",
        "//compiler",
        "//compiler:launch_floor",
        "//compiler/import",
        "//compiler/proof",
        "//plan_format:companions",
        "//plan_format/service:messages",
    ],
)

kiln_test(
    name = "proposals_test",
    deps = [
        ":requests",
    ],
)

kiln_test(
    name = "stored_keys_test",
    deps = [
        "//compiler",
        "//compiler/graph",
        "//plan_format/service:messages",
    ],
)
