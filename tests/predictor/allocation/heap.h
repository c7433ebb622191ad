// This program's malloc, which counts and can be made to fail. It looks only at the calling thread.
#pragma once

#include <cstddef>
#include <cstdint>

namespace caffe2_lite {

struct Heap {
  static Heap& OfThisThread();

  int64_t requests = 0;
  int64_t live_blocks = 0;
  size_t largest_block = 0;
  int64_t failing_request = -1;  // The value of `requests` at which one is refused.
};

}  // namespace caffe2_lite
