load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "codegen",
    srcs = [
        "dialect.cc",
        "glsl_dialect.cc",
        "glsl_formulas.cc",
        "glsl_formulas.h",
        "index.cc",
        "kernel_builder.cc",
        "matrix_core.cc",
        "opencl_dialect.cc",
    ],
    hdrs = [
        "dialect.h",
        "index.h",
        "kernel_builder.h",
        "matrix_core.h",
    ],
    deps = [
        "//compiler/graph",
        "//plan_format:plan",
        "//plan_format/support:digest",
    ],
)

kiln_test(
    name = "index_test",
    deps = [":codegen"],
)
