"""The C++ rules that every package uses."""

_WARNINGS = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Wno-sign-compare"]

# For code that loops over a model's weights. At -O2, GCC vectorises only loops of known length.
VECTORISE = ["-ftree-vectorize"]

def kiln_library(name, deps = [], copts = [], **kwargs):
    native.cc_library(name = name, deps = deps + ["@sys//:absl"], copts = _WARNINGS + copts, **kwargs)

def kiln_binary(name, deps = [], copts = [], **kwargs):
    native.cc_binary(name = name, deps = deps + ["@sys//:absl"], copts = _WARNINGS + copts, **kwargs)

def kiln_test(name, deps = [], srcs = None, **kwargs):
    """A GoogleTest program, from NAME.cc by default. Unoptimised, which halves its build time."""
    native.cc_test(
        name = name,
        srcs = srcs or [name + ".cc"],
        deps = deps + ["//plan_format/support:status_matchers", "@sys//:gtest_main"],
        copts = _WARNINGS + ["-O0", "-U_FORTIFY_SOURCE"],
        **kwargs
    )
