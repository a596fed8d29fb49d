"""The device of the stored data, which must be the same wherever the test runs."""

# Debian 12's llvmpipe. It is named after its vector width, whereas PoCL is after the processor.
DEVICE_ENVIRONMENT = {"LIBGL_ALWAYS_SOFTWARE": "1", "LP_NATIVE_VECTOR_WIDTH": "128"}
# A device's cache knows its server by address.
ADDRESS = "127.0.0.1:14070"
