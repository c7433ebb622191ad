/* A program that was written for version 1 of c_api.h. It uses each struct, whose layout must therefore stay. */
#include <caffe2_lite/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static void Check(C2lError* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", c2l_error_message(error));
  exit(1);
}

int main(void) {
  C2lOptions* options;
  C2lPredictor* predictor;
  if (c2l_api_version() < C2L_API_VERSION) return 1;
  Check(c2l_options_create(&options));
  Check(c2l_options_set(options, "limits.time", "60"));
  Check(c2l_predictor_load("model.onnx", options, &predictor));
  c2l_options_free(options);

  const C2lInfo* info = c2l_predictor_input(predictor, 1);
  printf("%s %d %d %d %d %d %s %d %d\n", info->name, info->kind == C2L_KIND_TENSOR, info->dtype == C2L_DTYPE_FLOAT32,
         (int)info->key_dtype, (int)info->rank, (int)info->shape[0], info->symbols[0], (int)info->is_optional,
         (int)info->has_default);

  const float x[] = {1, 2};
  float y[2];
  const int64_t shape = 2;
  C2lBlob* tensor;
  Check(c2l_tensor_wrap(C2L_DTYPE_FLOAT32, &shape, 1, x, sizeof x, NULL, NULL, &tensor));
  const C2lInput input = {"x", tensor};
  const C2lBuffer buffer = {"y", C2L_DTYPE_FLOAT32, y, sizeof y};
  Check(c2l_predictor_run_into(predictor, &input, 1, &buffer, 1, NULL, NULL));
  printf("%g %g\n", y[0], y[1]);

  const C2lCarry carry = {"y", "sum"};
  C2lStream* stream;
  Check(c2l_stream_create(predictor, &carry, 1, &stream));
  for (int i = 0; i < 2; ++i) {
    C2lResults* results;
    const void* data;
    Check(c2l_stream_run(stream, &input, 1, NULL, &results));
    Check(c2l_tensor_data(c2l_results_blob(results, 0), C2L_DTYPE_FLOAT32, &data));
    printf("%g\n", ((const float*)data)[1]);
    c2l_results_free(results);
  }

  C2lError* error = c2l_predictor_run_into(predictor, NULL, 0, &buffer, 1, NULL, NULL);
  printf("%d\n", c2l_error_code(error) == C2L_ERROR_INVALID_INPUT);
  c2l_error_free(error);
  c2l_stream_free(stream);
  c2l_blob_free(tensor);
  c2l_predictor_free(predictor);
  return 0;
}
