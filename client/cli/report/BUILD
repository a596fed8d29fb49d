load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

kiln_library(
    name = "report",
    srcs = [
        "json.cc",
        "text.cc",
    ],
    hdrs = ["report.h"],
    visibility = ["//client/cli:__subpackages__"],
    deps = ["//plan_format:tensor"],
)

kiln_test(
    name = "report_test",
    size = "small",
    deps = [":report"],
)
