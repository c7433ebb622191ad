// Runs the engine's kernels, compiled for the host, over the geometry of each launch.
#include <cxxabi.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <typeinfo>
#include <vector>

#include "operators/cuda/kernels/all.h"
#include "tests/operators/cuda/simulator/machine.h"

namespace caffe2_lite::simulator {
namespace {

using namespace cuda;  // NOLINT(google-build-using-namespace): the list of kernels has their short names.

// A thread that reads what another writes between the same two barriers gets it wrong in one of the two orders.
class HostBlock {
 public:
  HostBlock(uint32_t index, int size, float* shared) : index_(index), size_(size), shared_(shared) {}

  uint32_t index() const { return index_; }
  int size() const { return size_; }
  float* shared() const { return shared_; }

  template <class Body>
  void ForEachThread(const Body& body) const {
    for (int i = 0; i < size_; ++i) body(index_ % 2 == 0 ? size_ - 1 - i : i);
  }

  // In the order of the GPU's, so that it rounds alike.
  template <class Merge, class Partial>
  auto Reduce(const Merge& merge, const Partial& partial) const {
    decltype(partial(0)) totals[kMaxBlockSize] = {};
    ForEachThread([&](int thread) { totals[thread] = partial(thread); });
    for (int warp = 0; warp < size_; warp += kWarpSize) {
      for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
        for (int i = warp; i < warp + distance; ++i) totals[i] = merge(totals[i], totals[i + distance]);
      }
      if (warp > 0) totals[0] = merge(totals[0], totals[warp]);
    }
    return totals[0];
  }

 private:
  uint32_t index_;
  int size_;
  float* shared_;
};

// A launch copies its parameters.
template <class Kernel>
std::function<void()> Bind(void** parameters, const Geometry& geometry, int gpu) {
  return [=, kernel = *static_cast<const Kernel*>(parameters[0]), given = *static_cast<const Buffers*>(parameters[1])] {
    Buffers buffers = given;
    for (void*& buffer : buffers.at) buffer = buffer != nullptr ? Backing(gpu, buffer) : nullptr;
    Demand(IsPinned(buffers.fault, sizeof(Fault)), "a kernel can write only mapped host memory");
    constexpr int kGuardFloats = 4096;
    std::vector<float> shared(geometry.shared_floats > 0 ? geometry.shared_floats + kGuardFloats : 0, NAN);
    for (uint32_t index = geometry.blocks; index-- > 0;) {
      std::fill_n(shared.begin(), geometry.shared_floats, NAN);
      HostBlock block(index, geometry.threads, shared.data());
      kernel(block, buffers);
    }
    Demand(std::all_of(shared.begin() + geometry.shared_floats, shared.end(), [](float x) { return std::isnan(x); }),
           "a kernel must stay within its shared memory");
  };
}

using Binder = decltype(&Bind<CopyView>);

std::string Demangled(const char* name) {
  const std::unique_ptr<char, decltype(&std::free)> text(abi::__cxa_demangle(name, nullptr, nullptr, nullptr),
                                                         std::free);
  return text != nullptr ? text.get() : name;
}

// The kernel is the type of its entry's first parameter.
Binder BinderFor(const std::string& entry) {
#define C2L_MATCH(Kernel) \
  if (entry.find('(' + Demangled(typeid(Kernel).name()) + ',') != std::string::npos) return Bind<Kernel>;
  C2L_FOR_EACH_CUDA_KERNEL(C2L_MATCH)
#undef C2L_MATCH
  return nullptr;
}

std::map<const void*, Binder>& Binders() {
  static auto& binders = *new std::map<const void*, Binder>;
  return binders;
}

}  // namespace
}  // namespace caffe2_lite::simulator

namespace simulator = caffe2_lite::simulator;

// The code that nvcc generates calls this for each __global__ function as its library is loaded.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" void __cudaRegisterFunction(void** /*module*/, const char* entry, char* /*function*/, const char* name, int,
                                       uint3*, uint3*, dim3*, dim3*, int*) {
  simulator::Binders()[entry] = simulator::BinderFor(simulator::Demangled(name));
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaLaunchKernel(const void* entry, dim3 grid, dim3 block, void** parameters, size_t shared_bytes,
                             cudaStream_t stream) {
  using namespace caffe2_lite::cuda;  // NOLINT(google-build-using-namespace)
  C2L_SIMULATED(cudaErrorUnknown);
  const simulator::Binder bind = simulator::Binders()[entry];
  simulator::Demand(bind != nullptr, "a kernel must be one of kernels/all.h");
  simulator::Demand(grid.x > 0 && grid.x <= INT32_MAX && block.x > 0 && block.x <= kMaxBlockSize &&
                        block.x % kWarpSize == 0 && grid.y * grid.z * block.y * block.z == 1 &&
                        shared_bytes <= kMaxSharedFloats * sizeof(float),
                    "a launch must have a valid geometry");
  const Geometry geometry = {grid.x, static_cast<int>(block.x), static_cast<int>(shared_bytes / sizeof(float))};
  simulator::EnqueueLaunch(stream, bind(parameters, geometry, stream->gpu));
  return cudaSuccess;
}
