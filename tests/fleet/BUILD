load("//bazel:kiln.bzl", "kiln_binary")

kiln_binary(
    name = "write_model",
    testonly = True,
    srcs = ["write_model.cc"],
    deps = ["//tests/service:models"],
)

kiln_binary(
    name = "libunsound_driver.so",
    srcs = ["unsound_driver.cc"],
    linkshared = True,
)
