load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "tuner",
    deps = ["//client/fetch", "//executor", "//executor/runtime"],
)

kiln_test(
    name = "tuner_test",
    deps = [":tuner", "//plan_format/plan:sample_plan"],
)
