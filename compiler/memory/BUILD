load("//bazel:kiln.bzl", "VECTORISE", "kiln_library", "kiln_test")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "arena_planner",
    srcs = ["arena_planner.cc"],
    hdrs = ["arena_planner.h"],
)

kiln_library(
    name = "constant_pool",
    srcs = [
        "constant_pool.cc",
        "packed_constants.cc",
    ],
    hdrs = [
        "constant_pool.h",
        "packed_constants.h",
    ],
    copts = VECTORISE,
    linkopts = ["-pthread"],
    deps = [
        "//compiler/codegen",
        "//compiler/partition",
        "//plan_format/support:half",
    ],
)

kiln_library(
    name = "image_planner",
    srcs = ["image_planner.cc"],
    hdrs = ["image_planner.h"],
    deps = ["//plan_format:plan"],
)

kiln_test(
    name = "planners_test",
    srcs = [
        "arena_planner_test.cc",
        "image_planner_test.cc",
    ],
    deps = [
        ":arena_planner",
        ":image_planner",
    ],
)
