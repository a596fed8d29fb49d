load("//bazel:kiln.bzl", "VECTORISE", "kiln_library", "kiln_test")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "arena_planner",
    srcs = ["arena_planner.cc"],
    hdrs = ["arena_planner.h"],
)

kiln_library(
    name = "constant_pool",
    srcs = ["constant_pool.cc"],
    hdrs = ["constant_pool.h"],
    copts = VECTORISE,
    deps = [
        "//compiler/codegen",
        "//compiler/partition",
        "//plan_format/support:half",
    ],
)

kiln_test(
    name = "arena_planner_test",
    deps = [":arena_planner"],
)
