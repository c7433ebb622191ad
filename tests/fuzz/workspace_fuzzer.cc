// Restores a saved workspace or stream, and runs its nets on its fed blobs.
#include <sys/mman.h>

#include <fstream>

#include "caffe2_lite/base/check.h"
#include "predictor/model_files/saved_workspace.h"
#include "predictor/predictor_access.h"
#include "tests/fuzz/harness/attempt.h"
#include "tests/fuzz/harness/run_model.h"
#include "tests/fuzz/mutation/archive.h"
#include "tests/fuzz/mutation/bytes.h"

namespace caffe2_lite::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::string path = StrCat("/proc/self/fd/", memfd_create("workspace", 0));
  std::ofstream(path, std::ios::binary) << AsText(data, size);
  SavedWorkspace saved;
  Attempt([&] {
    saved = ReadWorkspace(path, true);
    for (const auto& [name, blob] : saved.computed) ReadThrough(blob);
  });
  if (!saved.nets) return 0;
  const auto load = [&](const Options& options) { return PredictorAccess::FromNets(*saved.nets, options); };
  RunBothWays(load, saved.fed);
  if (!saved.stream) return 0;
  Attempt([&] {
    Stream stream(load(FuzzOptions(true)), saved.stream->options);
    stream.Restore(path);
    stream.RunBlobs(saved.fed);
  });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  Dice dice(seed);
  return Deliver(MutateArchive(AsText(data, size), dice), data, size, max_size);
}

}  // namespace caffe2_lite::fuzz
