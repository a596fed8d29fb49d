load("//bazel:kiln.bzl", "kiln_library", "kiln_test")

package(default_visibility = ["//client/cli:__subpackages__"])

genrule(
    name = "profiles_gen",
    srcs = ["//deploy:profiles"],
    outs = ["profiles.inc"],
    cmd = """for file in $(SRCS); do
      echo "{\\"$$(basename $$file .json)\\", R\\"json($$(cat $$file))json\\"},"
    done > $@""",
)

kiln_library(
    name = "profiles",
    srcs = ["profiles.cc"],
    hdrs = ["profiles.h"],
    textual_hdrs = [":profiles_gen"],
    deps = [
        "//plan_format/support:files",
        "//plan_format:gpu_info_json",
    ],
)

kiln_library(
    name = "shapes",
    srcs = ["shapes.cc"],
    hdrs = ["shapes.h"],
    deps = [
        "//compiler/import:input_shapes",
        "//plan_format/service:messages",
    ],
)

kiln_library(
    name = "job",
    srcs = [
        "devices.cc",
        "job.cc",
    ],
    hdrs = [
        "devices.h",
        "flags.h",
        "job.h",
        "stopwatch.h",
    ],
    deps = [
        ":profiles",
        ":shapes",
        "//client/cli/io:image",
        "//client/cli/io:input_file",
        "//client/cli/local",
        "//client/cli/local:records",
        "//client/cli/report",
        "//client/cli:model_file",
        "//client/cli:server_flags",
        "//client/loading",
        "//client/tuner",
        "//executor",
        "//plan_format/support:shared_bytes",
        "//plan_format:verifier",
    ],
)

kiln_library(
    name = "commands",
    srcs = [
        "agent.cc",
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
        "//client/cli:progress_bar",
        "//client/cli/io:npy",
        "//client/cli/local",
        "//client/tuner:agent",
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
