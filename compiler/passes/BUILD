load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "passes",
    deps = ["//compiler/graph", "//compiler/lowering"],
)

kiln_test(
    name = "passes_test",
    deps = [":passes", "//compiler/graph:testing"],
)
