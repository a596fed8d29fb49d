load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "fitting",
    hdrs = ["fitting.h"],
    deps = [
        "//plan_format:gpu_info",
        "//plan_format:load_errors",
    ],
)

kiln_library(
    name = "loading",
    srcs = [
        "file_loader.cc",
        "plan_ladder.cc",
        "plan_loader.cc",
        "prover.cc",
        "refresher.cc",
    ],
    hdrs = [
        "file_loader.h",
        "plan_ladder.h",
        "plan_loader.h",
        "prover.h",
        "refresher.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        ":fitting",
        "//client:remote_source",
        "//plan_format:plan_file",
        "//plan_format/support:names",
    ],
)
