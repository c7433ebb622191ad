// Simulated GPUs, for machines that have none. This library defines the calls of the CUDA runtime, cuBLAS and cuDNN
// that need a GPU, and so takes their place when it is linked first or preloaded. The engine's CUDA library runs on it
// unchanged. cuDNN's descriptors stay the real ones.
//
// It is stricter than a GPU, and aborts the process on misuse:
// - The host cannot read or write device memory, and no kernel can be given host memory.
// - Fresh memory holds NaNs, and each allocation ends at a page that cannot be touched.
// - Queued work runs only when its stream is synchronised, and copies must use pinned memory.
// - Kernels run over their real geometry, with their blocks and threads in changing orders.
//
// It shows that the engine uses the libraries as we understand them. Only a GPU can show that we do understand them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace caffe2_lite::simulator {

struct Settings {
  int driver_version = 13000;  // 0 for no driver.
  int gpus = 2;
  int compute_capability = 9;
  size_t memory_bytes = size_t{16} << 30;
  bool has_conv_algorithms = true;
  bool ranks_conv_algorithms = true;
  int64_t calls_until_failure = -1;  // If not negative, that many calls succeed and the next one fails.
};

struct Counts {
  int64_t launches = 0;  // Of kernels, cuBLAS and cuDNN, outside graphs.
  int64_t captures = 0;
  int64_t graph_launches = 0;
  int64_t waits = 0;  // For a stream that had work.
  int64_t streams = 0;
  int64_t algorithm_queries = 0;
  int64_t tf32_calls = 0;
  int64_t pools = 0;  // Calls of cuDNN's pooling.
  size_t bytes_to_device = 0;
  size_t bytes_to_host = 0;
  std::string failed_call = {};
};

// Change these only while no other thread uses a GPU.
Settings& TheSettings();
Counts& TheCounts();

size_t AllocatedBytes();

// Whether a GPU has ever been current, which takes memory on it.
bool HasContext(int gpu);

}  // namespace caffe2_lite::simulator
