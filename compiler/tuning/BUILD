load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "tuning",
    deps = [
        "//compiler",
        "//compiler/codegen",
        "//compiler/import",
        "//compiler/proof",
        "//compiler/target",
        "//compiler:options",
    ],
)

kiln_test(
    name = "tuning_test",
    deps = [":tuning"],
)
