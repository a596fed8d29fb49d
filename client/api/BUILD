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
    visibility = ["//visibility:private"],
    alwayslink = True,
    deps = [":headers", "//client/loading", "//executor/api:boundary"],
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
