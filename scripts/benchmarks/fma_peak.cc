// Prints the float32 operations a second that some threads reach on nothing but fused multiply-adds.
//
// usage: fma_peak THREADS [avx2]
#include <chrono>
#include <cstdint>
#include <iostream>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scripts/benchmarks/fma_peak.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

double MeasurePeak() {
  constexpr int kChains = 12;  // More than the multiply-adds that any core has in flight.
  constexpr int kSteps = 100'000;
  constexpr std::chrono::milliseconds kDuration{30};
  volatile float opaque = 0.5F;
  const Vec half = Splat(opaque);
  const auto start = std::chrono::steady_clock::now();
  std::chrono::duration<double> elapsed{};
  int64_t steps = 0;
  for (; elapsed < kDuration; elapsed = std::chrono::steady_clock::now() - start, steps += kSteps) {
    Vec chains[kChains];
#pragma GCC unroll 12
    for (Vec& chain : chains) chain = Splat(opaque);
    for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
      for (Vec& chain : chains) chain = hn::MulAdd(half, half, chain);
    }
#pragma GCC unroll 12
    for (const Vec& chain : chains) opaque = Sum(chain);
    opaque = 0.5F;
  }
  return 2. * kLanes * kChains * static_cast<double>(steps) / elapsed.count();
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MeasurePeak);

double MeasurePeak(int threads) {
  std::vector<double> rates(threads);
  {
    std::vector<std::jthread> workers;
    workers.reserve(threads);
    for (double& rate : rates) workers.emplace_back([&rate] { rate = HWY_DYNAMIC_DISPATCH(MeasurePeak)(); });
  }
  return std::reduce(rates.begin(), rates.end());
}

}  // namespace caffe2_lite::simd

int main(int argc, char** argv) {
#if HWY_ARCH_X86
  if (argc > 2) hwy::DisableTargets(HWY_AVX2 - 1);  // The lower bits are the wider instruction sets.
#endif
  std::cout << caffe2_lite::simd::MeasurePeak(argc > 1 ? std::stoi(argv[1]) : 1) << '\n';
}
#endif
