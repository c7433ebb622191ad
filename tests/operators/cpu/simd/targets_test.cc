// The twin tests are only as good as ForEachSimdTarget. This file dispatches as the library's kernels do.
#ifndef HWY_WANT_AVX3_DL
#define HWY_WANT_AVX3_DL
#endif

#include "tests/support/run.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/operators/cpu/simd/targets_test.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

namespace caffe2_lite::HWY_NAMESPACE {
int64_t Target() { return HWY_TARGET; }
}  // namespace caffe2_lite::HWY_NAMESPACE

#if HWY_ONCE
namespace caffe2_lite {
namespace {

HWY_EXPORT(Target);

TEST(ForEachSimdTarget, DispatchesToEveryCompiledTargetThatTheMachineHas) {
  int64_t reached = 0;
  ForEachSimdTarget([&] { reached |= HWY_DYNAMIC_DISPATCH(Target)(); });
  EXPECT_EQ(reached, hwy::SupportedTargets() & HWY_TARGETS);
#if HWY_ARCH_ARM_A64
  EXPECT_NE(reached & HWY_NEON, 0);
#endif
}

}  // namespace
}  // namespace caffe2_lite
#endif
