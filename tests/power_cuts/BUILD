load("//bazel:kiln.bzl", "kiln_test")

kiln_test(
    name = "power_cuts_test",
    helpers = ["disk_history.*", "power_cuts.*", "simulated_machine.*"],
    deps = ["//tests/service:fixture"],
)
