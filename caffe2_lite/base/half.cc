#include "caffe2_lite/base/half.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "caffe2_lite/base/half.cc"
#include <hwy/foreach_target.h>

#include "caffe2_lite/base/half-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::HWY_NAMESPACE {
namespace {

// `convert(from, to)` takes a whole vector, so the last elements pass through a padded copy.
template <class From, class To>
HWY_INLINE void Convert(const From* from, To* to, int64_t count, const auto& convert) {
  constexpr int64_t kLanes = hn::MaxLanes(FloatTag());
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kLanes <= count; i += kLanes) convert(from + i, to + i);
  if (i >= count) return;
  From last[kLanes] = {};
  To converted[kLanes];
  std::copy(from + i, from + count, last);
  convert(last, converted);
  std::copy_n(converted, count - i, to + i);
}

}  // namespace

void WidenVectors(DType dtype, const uint16_t* halves, float* floats, int64_t count) {
  const auto widen = [=](const auto& load) HWY_ATTR {
    Convert(halves, floats, count,
            [&](const uint16_t* from, float* to) HWY_ATTR { hn::StoreU(load(from), FloatTag(), to); });
  };
  if (dtype == DType::kFloat16) return widen([](const uint16_t* from) HWY_ATTR { return LoadFloat16(from); });
  widen([](const uint16_t* from) HWY_ATTR { return LoadBFloat16(from); });
}

void NarrowVectors(DType dtype, const float* floats, uint16_t* halves, int64_t count) {
  const auto narrow = [=](const auto& store) HWY_ATTR {
    Convert(floats, halves, count,
            [&](const float* from, uint16_t* to) HWY_ATTR { store(hn::LoadU(FloatTag(), from), to); });
  };
  if (dtype == DType::kFloat16) return narrow([](Floats v, uint16_t* to) HWY_ATTR { StoreFloat16(v, to); });
  narrow([](Floats v, uint16_t* to) HWY_ATTR { StoreBFloat16(v, to); });
}

}  // namespace caffe2_lite::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite {

HWY_EXPORT(WidenVectors);
HWY_EXPORT(NarrowVectors);

void HalvesToFloats(DType dtype, const void* from, float* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(WidenVectors)(dtype, static_cast<const uint16_t*>(from), to, count);
}

void FloatsToHalves(DType dtype, const float* from, void* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(NarrowVectors)(dtype, from, static_cast<uint16_t*>(to), count);
}

}  // namespace caffe2_lite
#endif
