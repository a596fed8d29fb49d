// Runs a plan with one input on the bytes of standard input, and writes those of its first output.
#include <kiln/executor.h>
#include <stdio.h>
#include <stdlib.h>

static void fail(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(const kiln_error* error) {
  if (error != NULL) fail(kiln_error_message(error));
}

static kiln_object bind_new_memory(kiln_model* model, int32_t side) {
  const kiln_tensor* tensor = kiln_model_tensor(model, side, 0);
  if (tensor == NULL) fail("the model needs an input and an output");
  const kiln_object memory = {
      .type = KILN_CPU_MEMORY, .pointer = malloc(tensor->bytes), .bytes = tensor->bytes};
  check(kiln_model_bind(model, side, 0, memory));
  return memory;
}

int main(int argc, char** argv) {
  if (argc != 2) fail("usage: run_plan PLAN <INPUT >OUTPUT");
  kiln_plan* plan = NULL;
  kiln_model* model = NULL;
  check(kiln_plan_open(argv[1], &plan));
  check(kiln_model_load(/*device=*/NULL, plan, &model));
  kiln_plan_free(plan);

  const kiln_object input = bind_new_memory(model, KILN_INPUT);
  const kiln_object output = bind_new_memory(model, KILN_OUTPUT);
  if (fread(input.pointer, 1, input.bytes, stdin) != input.bytes) fail("the input is too short");
  check(kiln_model_run(model, KILN_FOREVER));
  fwrite(output.pointer, 1, output.bytes, stdout);

  kiln_model_free(model);
  free(input.pointer);
  free(output.pointer);
  return 0;
}
