load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "options",
    hdrs = ["options.h", "records.h", "version.h"],
    deps = ["//plan_format/plan"],
)

kiln_library(
    name = "compiler",
    srcs = ["compiler.cc"],
    hdrs = ["compiler.h"],
    deps = [
        ":options",
        "//compiler/assemble",
        "//compiler/import",
        "//compiler/passes",
        "//compiler/proof",
        "//compiler/schedule",
        "//compiler/target",
    ],
)

kiln_test(
    name = "compiler_test",
    deps = [":compiler", "//compiler/graph:testing"],
)
