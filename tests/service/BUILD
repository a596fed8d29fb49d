load("//bazel:kiln.bzl", "kiln_test")

kiln_test(
    name = "service_test",
    srcs = [
        "cache_test.cc",
        "client_test.cc",
        "cuts_test.cc",
        "fault_test.cc",
        "fixture.cc",
        "fixture.h",
        "protocol_test.cc",
        "proxy.cc",
        "proxy.h",
        "tuning_test.cc",
    ],
    deps = [
        "//client:admin_client",
        "//client:plan_loader",
        "//client:plan_source",
        "//client:remote_source",
        "//client/cli/local",
        "//client/cli/local:records",
        "//client/tuner",
        "//compiler",
        "//compiler/import/tflite:model_writer",
        "//plan_format/support:files",
        "//plan_format/support:scratch_folder",
        "//server",
        "@sys//:grpc",
    ],
)
