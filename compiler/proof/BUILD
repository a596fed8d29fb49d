load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "proof",
    deps = ["//compiler/assemble", "//compiler/graph", "//compiler/passes"],
)

kiln_test(
    name = "proof_test",
    deps = [":proof", "//compiler/graph:testing"],
)
