load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//compiler:__subpackages__"])

kiln_library(
    name = "tuning",
    srcs = [
        "cost_model.cc",
        "gpu_traits.cc",
        "pricer.cc",
        "schedule.cc",
        "signature.cc",
        "workload.cc",
    ],
    hdrs = [
        "cost_model.h",
        "gpu_traits.h",
        "pricer.h",
        "schedule.h",
        "signature.h",
        "workload.h",
    ],
    deps = [
        "//compiler/kernels",
        "//plan_format/support:digest",
    ],
)
