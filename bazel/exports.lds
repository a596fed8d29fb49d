/* The C API is all that a shared library shows. */
KILN_1 {
  global: kiln_*;
  local: *;
};
