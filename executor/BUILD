load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:executor_users"])

kiln_library(
    name = "executor",
    exclude = ["test_support.h"],
    deps = ["//executor/cl", "//executor/gl", "//executor/runtime", "//executor/vk"],
)

kiln_test(
    name = "executor_test",
    helpers = ["test_support.h"],
    deps = [":executor", "//compiler/codegen:for_executor_tests"],
)
