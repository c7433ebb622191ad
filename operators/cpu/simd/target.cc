#include "operators/cpu/simd/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/target.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "caffe2_lite/base/simd_targets.h"

namespace caffe2_lite::simd::HWY_NAMESPACE {

std::string_view InstructionSet() {
#if C2L_TARGET_IS_PLAIN
  return "none";
#elif C2L_TARGET_HAS_AVX512
  return "AVX-512";
#elif C2L_TARGET_IS_ARM64
  return "NEON";
#else
  return hwy::TargetName(HWY_TARGET);
#endif
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE

#if HWY_ONCE
namespace caffe2_lite::simd {

bool dot_is_off_for_tests = false;

HWY_EXPORT(InstructionSet);

std::string_view InstructionSet() { return HWY_DYNAMIC_DISPATCH(InstructionSet)(); }

}  // namespace caffe2_lite::simd
#endif
