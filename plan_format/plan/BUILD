load("//bazel:codegen.bzl", "cc_flatbuffer_library")
load("//bazel:kiln.bzl", "VECTORISE", "kiln_library", "kiln_test")

package(default_visibility = ["//visibility:public"])

cc_flatbuffer_library(
    name = "schema",
    src = "plan.fbs",
)

cc_flatbuffer_library(
    name = "companions_schema",
    src = "companions.fbs",
)

kiln_library(
    name = "plan",
    exclude = ["sample_plan.*"],
    copts = VECTORISE,
    deps = [":companions_schema", "//plan_format/device"],
)

kiln_library(
    name = "sample_plan",
    srcs = ["sample_plan.cc"],
    hdrs = ["sample_plan.h"],
    testonly = True,
    deps = [":plan"],
)

kiln_test(
    name = "plan_test",
    deps = [":sample_plan"],
)
