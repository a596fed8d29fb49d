load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//client/cli:__pkg__"])

genrule(
    name = "profiles",
    srcs = ["//deploy:profiles"],
    outs = ["profiles.inc"],
    cmd = """for file in $(SRCS); do
      echo "{\\"$$(basename $$file .json)\\", R\\"json($$(cat $$file))json\\"},"
    done > $@""",
)

kiln_library(
    name = "job",
    srcs = [
        "devices.cc",
        "job.cc",
        "shapes.cc",
    ],
    hdrs = [
        "devices.h",
        "flags.h",
        "job.h",
        "shapes.h",
        "stopwatch.h",
    ],
    textual_hdrs = [":profiles"],
    deps = [
        "//client:fitting",
        "//client:plan_source",
        "//client:remote_source",
        "//client/cli:model_file",
        "//client/cli/io:image",
        "//client/cli/io:input_file",
        "//client/cli/local",
        "//client/cli/report",
        "//compiler/import:input_shapes",
        "//executor",
        "//plan_format:gpu_info_json",
        "//plan_format:plan_file",
        "//plan_format:verifier",
        "//plan_format/service:messages",
        "//plan_format/support:files",
        "//plan_format/support:shared_bytes",
    ],
)

kiln_library(
    name = "commands",
    srcs = [
        "bench.cc",
        "check.cc",
        "compile.cc",
        "info.cc",
        "inspect.cc",
        "profile.cc",
        "records.cc",
        "run.cc",
        "tune.cc",
    ],
    hdrs = ["commands.h"],
    deps = [
        ":job",
        "//client/cli/io:npy",
        "//client/cli/local",
        "//client/tuner",
        "//compiler",
        "//compiler:launch_floor",
        "//compiler/graph",
        "//compiler/import",
        "//compiler/requests",
        "//plan_format/support:half",
    ],
)

kiln_test(
    name = "job_test",
    size = "small",
    deps = [
        ":job",
        "//compiler/import/tflite:model_writer",
        "//plan_format/support:files",
        "//plan_format/support:scratch_folder",
    ],
)
