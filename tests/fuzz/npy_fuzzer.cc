// Reads a .npy file.
#include "predictor/tensor_files/npy_header.h"
#include "tests/fuzz/harness/attempt.h"
#include "tests/fuzz/harness/read_tensors.h"

namespace caffe2_lite::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (!AsText(data, size).starts_with(kNpyMagic)) return -1;
  ReadTensors(AsText(data, size));
  return 0;
}

}  // namespace caffe2_lite::fuzz
