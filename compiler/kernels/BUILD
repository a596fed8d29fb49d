load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "kernels",
    srcs = [
        "body.cc",
        "config.cc",
        "contract.cc",
        "evaluator.cc",
        "evaluator.h",
        "families.h",
        "geometry.cc",
        "launch.cc",
        "matrix_contract.cc",
        "patch.cc",
        "place.h",
        "row.cc",
        "slot_access.cc",
        "slot_access.h",
        "stage.cc",
        "stage.h",
        "tiles.cc",
        "window.cc",
    ],
    hdrs = [
        "body.h",
        "config.h",
        "geometry.h",
        "launch.h",
        "patch.h",
    ],
    deps = [
        "//compiler/codegen",
        "//compiler/memory:arena_planner",
        "//compiler/partition",
        "//compiler/tuning:gpu_traits",
    ],
)

kiln_test(
    name = "config_test",
    deps = [":kernels"],
)
