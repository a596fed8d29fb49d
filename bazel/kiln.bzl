"""The C++ rules that every package uses.

A target's sources are compiled as one translation unit, since most of a build is otherwise spent in
parsing the same headers again. So two files of one target cannot define the same private name.
"""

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

def _one_unit(name, srcs):
    """Returns srcs with one file in place of all its .cc files, and the dependency that this needs."""
    parts = [src for src in srcs if src.endswith(".cc")]
    if len(parts) < 2:
        return srcs, []
    includes = ["'#include \"%s/%s\"'" % (native.package_name(), part) for part in parts]
    native.genrule(
        name = name + "_unit",
        outs = [name + ".unit.cc"],
        cmd = "printf '%%s\\n' %s >$@" % " ".join(includes),
    )
    native.cc_library(name = name + "_parts", textual_hdrs = parts, visibility = ["//visibility:private"])
    return [name + ".unit.cc"] + [src for src in srcs if src not in parts], [name + "_parts"]

def kiln_library(name, srcs = None, hdrs = None, exclude = [], deps = [], copts = [], **kwargs):
    """By default, all the folder's files but its tests and those that match `exclude`."""
    if srcs == None and hdrs == None:
        srcs = native.glob(["*.cc"], exclude = exclude + ["*_test.cc"])
        hdrs = native.glob(["*.h"], exclude = exclude)
    srcs, parts = _one_unit(name, srcs or [])
    native.cc_library(
        name = name,
        srcs = srcs,
        hdrs = hdrs,
        deps = deps + parts + ["@sys//:absl"],
        copts = _COPTS + copts,
        **kwargs
    )

def kiln_binary(name, srcs, deps = [], copts = [], **kwargs):
    srcs, parts = _one_unit(name, srcs)
    native.cc_binary(name = name, srcs = srcs, deps = deps + parts + ["@sys//:absl"], copts = _COPTS + copts, **kwargs)

def kiln_test(name, srcs = None, helpers = [], deps = [], data = [], **kwargs):
    """A GoogleTest program. By default, of all the folder's tests and the files that match `helpers`."""
    srcs, parts = _one_unit(name, srcs or native.glob(["*_test.cc"] + helpers))
    native.cc_test(
        name = name,
        srcs = srcs,
        deps = deps + parts + ["//plan_format/support:testing", "@sys//:gtest_main"],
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
