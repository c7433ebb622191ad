// Loads a model from a zip archive and runs it.
#include "tests/fuzz/harness/attempt.h"
#include "tests/fuzz/harness/run_model.h"
#include "tests/fuzz/mutation/archive.h"
#include "tests/fuzz/mutation/bytes.h"

namespace caffe2_lite::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (!AsText(data, size).starts_with("PK")) return -1;
  RunBothWays(AsText(data, size));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  Dice dice(seed);
  return Deliver(MutateArchive(AsText(data, size), dice), data, size, max_size);
}

}  // namespace caffe2_lite::fuzz
