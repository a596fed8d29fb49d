load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//visibility:public"])

kiln_library(
    name = "device",
    deps = ["//plan_format/plan:schema", "//plan_format/support"],
)

kiln_test(
    name = "device_test",
    deps = ["//plan_format/plan:sample_plan"],
)
