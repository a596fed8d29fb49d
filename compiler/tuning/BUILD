load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "gpu_traits",
    srcs = ["gpu_traits.cc"],
    hdrs = ["gpu_traits.h"],
    deps = ["//plan_format:plan"],
)

kiln_library(
    name = "tuning",
    srcs = [
        "cost_model.cc",
        "pricer.cc",
        "schedule.cc",
        "signature.cc",
        "workload.cc",
    ],
    hdrs = [
        "cost_model.h",
        "pricer.h",
        "schedule.h",
        "signature.h",
        "workload.h",
    ],
    deps = [
        ":gpu_traits",
        "//compiler/kernels",
        "//plan_format/support:digest",
    ],
)
