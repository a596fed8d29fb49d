load("//bazel:kiln.bzl", "VECTORISE", "kiln_library", "kiln_test")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "assemble",
    copts = VECTORISE,
    deps = [
        "//compiler/codegen",
        "//compiler/kernels",
        "//compiler/partition",
        "//compiler/schedule",
        "//compiler:options",
    ],
)

kiln_test(
    name = "assemble_test",
    deps = [":assemble"],
)
