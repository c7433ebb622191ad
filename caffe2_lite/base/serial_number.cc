#include "caffe2_lite/base/serial_number.h"

#include <atomic>

namespace caffe2_lite {

uint64_t NextSerialNumber() {
  static constinit std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace caffe2_lite
