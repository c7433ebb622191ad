#pragma once

namespace caffe2_lite::cuda {

// The __global__ function that runs a kernel of all.h. Its parameters are the kernel and its Buffers.
template <class Kernel>
const void* EntryOf();

}  // namespace caffe2_lite::cuda
