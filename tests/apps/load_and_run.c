// load_and_run URL TOKEN AUTHORITY CACHE NAME runs a float model on ones, and prints its output.
#include <stdio.h>
#include <stdlib.h>

#include "kiln/client.h"

static void check(kiln_error* error) {
  if (error == NULL) return;
  (void)fprintf(stderr, "%s\n", kiln_error_message(error));
  exit(1);
}

static float* bind_ones(kiln_model* model, int32_t side, size_t* count) {
  const size_t bytes = kiln_model_tensor(model, side, 0)->bytes;
  float* values = malloc(bytes);
  *count = bytes / sizeof(float);
  for (size_t i = 0; i < *count; ++i) values[i] = 1;
  check(kiln_model_bind(model, side, 0, (kiln_object){.pointer = values, .bytes = bytes}));
  return values;
}

int main(int argc, char** argv) {
  if (argc != 6) return 2;
  const kiln_client_options options = {.struct_size = sizeof(options),
                                       .server = argv[1],
                                       .token = argv[2],
                                       .ca_file = argv[3],
                                       .cache_dir = argv[4]};
  const kiln_load_options once = {.struct_size = sizeof(once), .attempts = 1};
  kiln_client* client = NULL;
  kiln_model* model = NULL;
  check(kiln_client_open(&options, &client));
  check(kiln_client_load(client, argv[5], NULL, &once, &model));
  size_t count = 0;
  float* input = bind_ones(model, KILN_INPUT, &count);
  float* output = bind_ones(model, KILN_OUTPUT, &count);
  check(kiln_model_run(model, KILN_FOREVER));
  for (size_t i = 0; i < count; ++i) printf("%.9g\n", output[i]);
  kiln_model_free(model);
  kiln_client_free(client);
  free(input);
  free(output);
  return 0;
}
