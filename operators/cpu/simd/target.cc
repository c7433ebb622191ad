#include "operators/cpu/simd/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/target.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

namespace caffe2_lite::simd::HWY_NAMESPACE {
int64_t CurrentTarget() { return HWY_TARGET; }
}  // namespace caffe2_lite::simd::HWY_NAMESPACE

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(CurrentTarget);

std::string_view InstructionSet() {
  const int64_t target = HWY_DYNAMIC_DISPATCH(CurrentTarget)();
  if (target == HWY_SCALAR || target == HWY_EMU128) return "none";
  const std::string_view name = hwy::TargetName(target);
  return name.starts_with("AVX3") ? "AVX-512" : name;
}

}  // namespace caffe2_lite::simd
#endif
