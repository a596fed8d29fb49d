load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "options",
    hdrs = ["options.h"],
    deps = ["//plan_format:inference_options"],
)

kiln_library(
    name = "compiler",
    srcs = [
        "compiler.cc",
        "plan_assembler.cc",
        "plan_assembler.h",
        "plan_builder.cc",
        "plan_builder.h",
        "schedules.cc",
        "schedules.h",
    ],
    hdrs = ["compiler.h"],
    deps = [
        ":options",
        "//compiler/import",
        "//compiler/kernels",
        "//compiler/memory:arena_planner",
        "//compiler/memory:constant_pool",
        "//compiler/memory:image_planner",
        "//compiler/passes:simplify",
        "//compiler/proof",
        "//compiler/tuning",
        "//plan_format:plan_file",
        "//plan_format:verifier",
        "//plan_format/support:status_macros",
    ],
)

kiln_library(
    name = "launch_floor",
    srcs = ["launch_floor.cc"],
    hdrs = ["launch_floor.h"],
    deps = [
        ":compiler",
        "//compiler/codegen",
        "//compiler/tuning",
        "//plan_format:plan_file",
        "//plan_format/support:status_macros",
    ],
)

kiln_test(
    name = "compiler_test",
    deps = [
        ":compiler",
        "//compiler/graph:testing",
        "//compiler/lowering:math",
        "//plan_format:plan_file",
    ],
)
