load("//bazel:kiln.bzl", "VECTORISE", "kiln_library", "kiln_test")

package(default_visibility = ["//:compiler_users"])

kiln_library(
    name = "graph",
    exclude = ["testing.h"],
    copts = VECTORISE,
    deps = ["//plan_format/plan"],
)

kiln_library(
    name = "testing",
    hdrs = ["testing.h"],
    testonly = True,
    deps = [":graph"],
)

kiln_test(
    name = "graph_test",
    deps = [":testing"],
)
