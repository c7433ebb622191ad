// Prints the bytes a second that some threads read from memory, each streaming through a buffer of its own.
//
// usage: read_bandwidth THREADS
#include <sys/mman.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scripts/benchmarks/read_bandwidth.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// It reads four parts side by side, which keeps more cache lines in flight than one stream does.
void Read(const float* floats, int64_t count) {
  constexpr int kStreams = 4;
  const int64_t part = count / kStreams;
  Vec sums[kStreams] = {Splat(0), Splat(0), Splat(0), Splat(0)};
  for (int64_t i = 0; i < part; i += kLanes) {
#pragma GCC unroll 4
    for (int stream = 0; stream < kStreams; ++stream) sums[stream] += Whole::Load(floats + stream * part + i);
  }
  [[maybe_unused]] const volatile float opaque = Sum(sums[0] + sums[1] + sums[2] + sums[3]);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(Read);

// The best of a few passes, in huge pages as packed weights are.
double MeasureBandwidth(int threads) {
  using Clock = std::chrono::steady_clock;
  constexpr int64_t kHugePage = 2 << 20;
  constexpr int64_t kTotalBytes = 1 << 30;  // Far more than any cache holds.
  constexpr int kPasses = 4;
  const int64_t bytes = std::max<int64_t>(1, kTotalBytes / threads / kHugePage) * kHugePage;
  const int64_t count = bytes / static_cast<int64_t>(sizeof(float));

  std::vector<Clock::time_point> times;
  times.reserve(kPasses + 1);
  std::barrier together(threads, [&]() noexcept { times.push_back(Clock::now()); });
  const auto work = [&] {
    const std::unique_ptr<float, decltype(&std::free)> buffer(static_cast<float*>(std::aligned_alloc(kHugePage, bytes)),
                                                              std::free);
    madvise(buffer.get(), bytes, MADV_HUGEPAGE);
    std::fill_n(buffer.get(), count, 1.F);
    together.arrive_and_wait();
    for (int pass = 0; pass < kPasses; ++pass) {
      HWY_DYNAMIC_DISPATCH(Read)(buffer.get(), count);
      together.arrive_and_wait();
    }
  };
  {
    std::vector<std::jthread> workers(threads);
    for (std::jthread& worker : workers) worker = std::jthread(work);
  }
  std::chrono::duration<double> best = times.back() - times.front();
  for (int pass = 0; pass < kPasses; ++pass) best = std::min<decltype(best)>(best, times[pass + 1] - times[pass]);
  return static_cast<double>(bytes * threads) / best.count();
}

}  // namespace caffe2_lite::simd

int main(int argc, char** argv) {
  std::cout << caffe2_lite::simd::MeasureBandwidth(argc > 1 ? std::stoi(argv[1]) : 1) << '\n';
}
#endif
