#pragma once

#include <cstdint>

namespace caffe2_lite {

// A number above 0 that no other call in this process returns.
uint64_t NextSerialNumber();

}  // namespace caffe2_lite
