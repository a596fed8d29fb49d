# How a Bazel project links Kiln, there as @kiln//executor/api or @kiln//client/api.
# tests/packages builds all the examples, with CMake.

cc_binary(
    name = "describe_plan",
    srcs = ["describe_plan.c"],
    deps = ["//executor/api"],
)
