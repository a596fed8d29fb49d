"""The C++ rules that every package uses."""

# Here and not in .bazelrc, which a project that depends on Kiln does not read.
_COPTS = [
    "-std=c++20",
    # Plans are the same bytes on every host, so constant folding must round alike.
    "-ffp-contract=off",
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",
    "-Wno-sign-compare",
]

# For code that loops over a model's weights. At -O2, GCC vectorises only loops of known length.
VECTORISE = ["-ftree-vectorize"]

# For tests, whose build time it halves.
UNOPTIMISED = ["-O0", "-U_FORTIFY_SOURCE"]

def kiln_library(name, deps = [], copts = [], **kwargs):
    native.cc_library(name = name, deps = deps + ["@sys//:absl"], copts = _COPTS + copts, **kwargs)

def kiln_binary(name, deps = [], copts = [], **kwargs):
    native.cc_binary(name = name, deps = deps + ["@sys//:absl"], copts = _COPTS + copts, **kwargs)

def kiln_test(name, deps = [], srcs = None, data = [], **kwargs):
    """A GoogleTest program, from NAME.cc by default."""
    native.cc_test(
        name = name,
        srcs = srcs or [name + ".cc"],
        deps = deps + ["//plan_format/support:status_matchers", "@sys//:gtest_main"],
        data = data + ["//bazel:driver_leaks.txt"],
        copts = _COPTS + UNOPTIMISED,
        **kwargs
    )

def kiln_shared_library(name, deps, libraries = []):
    """NAME.so.1, with the C API of `deps` and no other symbol. It finds `libraries` beside itself."""
    native.cc_binary(
        name = name + ".so.1",
        srcs = libraries,
        deps = deps + ["//bazel:exports.lds"],
        linkshared = True,
        # gold shows some of the standard library's symbols whatever the script says.
        features = ["-supports_start_end_lib"],
        linkopts = [
            "-fuse-ld=bfd",
            "-Wl,-soname,%s.so.1" % name,
            "-Wl,--version-script=$(location //bazel:exports.lds)",
            "-Wl,--no-undefined",
            "-Wl,-rpath,$$ORIGIN",
        ],
        visibility = ["//visibility:public"],
    )
