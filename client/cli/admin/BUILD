load("//bazel:kiln.bzl", "kiln_library")

package(default_visibility = [
    "//client/cli:__pkg__",
    "//tests/service:__pkg__",
])

kiln_library(
    name = "admin",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//client/cache",
        "//client/cli/commands:profiles",
        "//client/cli/commands:shapes",
        "//client/cli/io:input_file",
        "//client/cli/io:npy",
        "//client/cli:model_file",
        "//client/cli:progress_bar",
        "//client/net",
        "//compiler/requests",
        "//plan_format/support:file_lock",
    ],
)
