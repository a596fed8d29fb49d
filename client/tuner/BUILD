load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//:client_users"])

kiln_library(
    name = "tuner",
    srcs = [
        "checking.cc",
        "trial.cc",
        "trial.h",
        "tuner.cc",
        "whole_plan.cc",
        "whole_plan.h",
    ],
    hdrs = [
        "checking.h",
        "trial_support.h",
        "tuner.h",
    ],
    deps = [
        "//client:plan_source",
        "//executor",
        "//plan_format:companions",
        "//plan_format:plan_file",
        "//plan_format/service:messages",
    ],
)

kiln_library(
    name = "agent",
    srcs = ["agent.cc"],
    hdrs = ["agent.h"],
    deps = [
        ":tuner",
        "//client:remote_source",
    ],
)

kiln_test(
    name = "tuner_test",
    deps = [
        ":tuner",
        "//plan_format:sample_plan",
    ],
)
