// Reads JSON, or a literal of the command line.
#include "tests/fuzz/harness/attempt.h"
#include "tests/fuzz/harness/read_tensors.h"

namespace caffe2_lite::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view file = AsText(data, size);
  const ValueInfo declared = TakeDeclaration(file);
  if (!file.starts_with('[') && !file.starts_with('{')) return -1;
  ReadTensors(file, declared);
  return 0;
}

}  // namespace caffe2_lite::fuzz
