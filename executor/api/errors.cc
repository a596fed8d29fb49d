#include <new>
#include <string>

#include "kiln/executor.h"

struct kiln_error {
  int32_t code;
  std::string message;
  uint32_t group_limit;
};

namespace {

// For when there is no memory for another. Its message is short enough to need none.
kiln_error out_of_memory = {KILN_RESOURCE_EXHAUSTED, "out of memory", 0};

}  // namespace

int32_t kiln_error_code(const kiln_error* error) { return error == nullptr ? 0 : error->code; }

const char* kiln_error_message(const kiln_error* error) {
  return error == nullptr ? "" : error->message.c_str();
}

uint32_t kiln_error_group_limit(const kiln_error* error) {
  return error == nullptr ? 0 : error->group_limit;
}

void kiln_error_free(kiln_error* error) {
  if (error != &out_of_memory) delete error;
}

kiln_error* kiln_error_new(int32_t code, const char* message, uint32_t group_limit) {
  try {
    return new kiln_error{code, message == nullptr ? "" : message, group_limit};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}
