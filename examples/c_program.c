/* Reads handwritten digits from standard input, each as 64 pixels, and prints the model's answer and its probability.
 */
#include <caffe2_lite/c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { kPixels = 64, kClasses = 10 };

static void Check(C2lError* error) {
  if (error == NULL) return;
  fprintf(stderr, "error %d: %s\n", (int)c2l_error_code(error), c2l_error_message(error));
  c2l_error_free(error);
  exit(1);
}

/* Such as "images float32[batch,8,8]". */
static void Describe(const C2lInfo* info) {
  printf("%s %s[", info->name, c2l_dtype_name(info->dtype));
  for (int axis = 0; axis < info->rank; ++axis) {
    if (axis > 0) printf(",");
    if (info->shape[axis] < 0) {
      printf("%s", info->symbols[axis]);
    } else {
      printf("%lld", (long long)info->shape[axis]);
    }
  }
  printf("]\n");
}

static int ReadImage(float* pixels) {
  for (int i = 0; i < kPixels; ++i) {
    if (scanf("%f", &pixels[i]) != 1) return 0;
  }
  return 1;
}

int main(int argc, char** argv) {
  C2lOptions* options;
  C2lPredictor* predictor;
  Check(c2l_options_create(&options));
  Check(c2l_options_set(options, "threads", "1"));
  Check(c2l_predictor_load(argc > 1 ? argv[1] : "model.onnx", options, &predictor));
  c2l_options_free(options);
  for (size_t i = 0; i < c2l_predictor_input_count(predictor); ++i) Describe(c2l_predictor_input(predictor, i));

  /* Every call reads the one array and writes the other. */
  float pixels[kPixels] = {0};
  float scores[kClasses];
  const int64_t shape[] = {1, 8, 8};
  C2lBlob* image;
  Check(c2l_tensor_wrap(C2L_DTYPE_FLOAT32, shape, 3, pixels, sizeof pixels, NULL, NULL, &image));
  const C2lInput input = {"images", image};
  const C2lBuffer output = {"probabilities", C2L_DTYPE_FLOAT32, scores, sizeof scores};

  while (ReadImage(pixels)) {
    Check(c2l_predictor_run_into(predictor, &input, 1, &output, 1, NULL, NULL));
    int best = 0;
    for (int digit = 1; digit < kClasses; ++digit) {
      if (scores[digit] > scores[best]) best = digit;
    }
    printf("%d %.5f\n", best, scores[best]);
  }

  c2l_blob_free(image);
  c2l_predictor_free(predictor);
  return 0;
}
