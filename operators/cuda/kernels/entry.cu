// The Block of a real GPU, and a __global__ function for each kernel. This is the only file that nvcc compiles.
#include <cooperative_groups.h>

#include "operators/cuda/kernels/all.h"
#include "operators/cuda/kernels/entry.h"

namespace caffe2_lite::cuda {

class GpuBlock {
 public:
  __device__ uint32_t index() const { return blockIdx.x; }
  __device__ int size() const { return static_cast<int>(blockDim.x); }

  __device__ float* shared() const {
    extern __shared__ float memory[];
    return memory;
  }

  template <class Body>
  __device__ void ForEachThread(const Body& body) const {
    body(static_cast<int>(threadIdx.x));
    __syncthreads();
  }

  // Each warp leaves its total in shared memory, and every thread merges those in the same order.
  template <class Merge, class Partial>
  __device__ auto Reduce(const Merge& merge, const Partial& partial) const {
    using T = decltype(partial(0));
    __shared__ T totals[kMaxBlockSize / kWarpSize];
    const auto warp = cooperative_groups::tiled_partition<kWarpSize>(cooperative_groups::this_thread_block());
    T total = partial(static_cast<int>(threadIdx.x));
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      total = merge(total, warp.shfl_xor(total, distance));
    }
    if (threadIdx.x % kWarpSize == 0) totals[threadIdx.x / kWarpSize] = total;
    __syncthreads();
    total = totals[0];
    for (int i = 1; i < size() / kWarpSize; ++i) total = merge(total, totals[i]);
    __syncthreads();
    return total;
  }
};

// __grid_constant__ lets the kernel index its own arrays without a copy of them for each thread.
template <class Kernel>
__global__ void __launch_bounds__(kMaxBlockSize)
    Enter(const __grid_constant__ Kernel kernel, const __grid_constant__ Buffers buffers) {
  static_assert(sizeof(Kernel) + sizeof(Buffers) <= 4096, "a launch has room for 4 KB of parameters");
  GpuBlock block;
  kernel(block, buffers);
}

template <class Kernel>
const void* EntryOf() {
  return reinterpret_cast<const void*>(&Enter<Kernel>);
}

#define C2L_INSTANTIATE(Kernel) template const void* EntryOf<Kernel>();
C2L_FOR_EACH_CUDA_KERNEL(C2L_INSTANTIATE)
#undef C2L_INSTANTIATE

}  // namespace caffe2_lite::cuda
