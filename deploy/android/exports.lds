/* The C API and the native methods are all that the library shows. */
{
  global: kiln_*; Java_kiln_*;
  local: *;
};
