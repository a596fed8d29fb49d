load("//bazel:kiln.bzl", "UNOPTIMISED", "kiln_library", "kiln_test")

kiln_library(
    name = "fixture",
    testonly = True,
    srcs = [
        "app.cc",
        "fixture.cc",
    ],
    hdrs = [
        "app.h",
        "fixture.h",
    ],
    copts = UNOPTIMISED,
    deps = [
        "//compiler",
        "//compiler/graph",
        "//compiler/lowering:math",
        "//executor",
        "//executor/cl:api",
        "//executor/gl:api",
        "//plan_format:plan_file",
        "//plan_format/support:status_matchers",
    ],
)

kiln_test(
    name = "objects_test",
    srcs = [
        "borrowed_gl_test.cc",
        "c_api_test.cc",
        "formats_test.cc",
    ],
    deps = [
        ":fixture",
        "//compiler/lowering:movement",
        "//executor/api",
        "//executor/api:boundary",
    ],
)

kiln_test(
    name = "fork_test",
    deps = [
        ":fixture",
        "//client/api",
        "//executor/api:boundary",
        "//plan_format/support:scratch_folder",
    ],
)

kiln_test(
    name = "memory_test",
    deps = [
        ":fixture",
        "//executor/cl:api",
    ],
)
