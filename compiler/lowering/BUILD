load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "lowering",
    deps = ["//compiler/graph"],
)

kiln_test(
    name = "lowering_test",
    deps = [":lowering", "//compiler/graph:testing"],
)
