load("//bazel:kiln.bzl", "kiln_library", "kiln_shared_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "headers",
    hdrs = glob(["include/kiln/*"]),
    includes = ["include"],
    deps = ["//executor/api:headers"],
)

# Without the executor's code, which is another shared library.
kiln_library(
    name = "functions",
    srcs = [
        "client.cc",
        "client_options.cc",
        "client_options.h",
        "load_options.cc",
        "load_options.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":headers",
        "//client/loading",
        "//executor/api:boundary",
        "//plan_format/support:fork_guard",
        "//plan_format/support:secret_file",
    ],
    alwayslink = True,
)

cc_library(
    name = "api",
    deps = [
        ":functions",
        ":headers",
        "//executor/api",
    ],
)

kiln_shared_library(
    name = "libkiln_client",
    libraries = ["//executor/api:libkiln_executor.so.1"],
    deps = [":functions"],
)
