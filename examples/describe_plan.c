// Verifies a plan and lists its inputs and outputs. That needs no GPU.
#include <inttypes.h>
#include <kiln/executor.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: describe_plan PLAN\n");
    return 2;
  }
  kiln_plan* plan = NULL;
  kiln_error* error = kiln_plan_open(argv[1], &plan);
  if (error != NULL) {
    fprintf(stderr, "%s\n", kiln_error_message(error));
    kiln_error_free(error);
    return 1;
  }
  for (int side = KILN_INPUT; side <= KILN_OUTPUT; ++side) {
    const kiln_tensor* tensor = NULL;
    for (size_t i = 0; (tensor = kiln_plan_tensor(plan, side, i)) != NULL; ++i) {
      printf("%s %s:", side == KILN_INPUT ? "input" : "output", tensor->name);
      for (size_t axis = 0; axis < tensor->rank; ++axis) printf(" %" PRId64, tensor->shape[axis]);
      printf(", %zu bytes\n", tensor->bytes);
    }
  }
  kiln_plan_free(plan);
  return 0;
}
