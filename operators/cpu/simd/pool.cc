#include "operators/cpu/simd/pool.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/pool.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// A fold gives the first state of a vector of channels, adds each tap to it, and finishes it for the output.
struct Maximum {
  static constexpr bool kSumsRowsApart = false;

  HWY_INLINE Vec Start() const { return Splat(-std::numeric_limits<float>::infinity()); }
  HWY_INLINE Vec Add(Vec best, Vec x) const { return hn::IfThenElse(hn::IsNaN(x), x, AtLeast(best, x)); }
  HWY_INLINE Vec Finish(Vec best) const { return best; }
};

struct ScaledSum {
  // A global pool's window is a whole image, and one long sum would lose digits.
  static constexpr bool kSumsRowsApart = true;

  HWY_INLINE Vec Start() const { return Splat(0); }
  HWY_INLINE Vec Add(Vec sum, Vec x) const { return sum + x; }
  HWY_INLINE Vec Finish(Vec sum) const { return sum * Splat(scale); }

  float scale;
};

// Several pixels at once hide the latency of each fold. The arguments are copies,
// which the stores cannot alias.
template <int kPixels, class Fold>
HWY_INLINE void FoldBlock(const PixelSpan p, const Fold fold,
                          int64_t first) {  // NOLINT(performance-unnecessary-value-param)
  ForEachVector(p.channels, [&](int64_t c, auto lanes) HWY_ATTR {
    Vec states[kPixels];
    Vec totals[kPixels];
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i) totals[i] = states[i] = fold.Start();
    for (const WindowRow& row : p.rows) {
      const float* x = p.x + row.offset * p.channels + first * p.pixel_step + c;
      for (int64_t tap = 0; tap < p.taps_per_row; ++tap, x += p.tap_step) {
#pragma GCC unroll 8
        for (int i = 0; i < kPixels; ++i) states[i] = fold.Add(states[i], lanes.Load(x + i * p.pixel_step));
      }
      if constexpr (Fold::kSumsRowsApart) {
#pragma GCC unroll 8
        for (int i = 0; i < kPixels; ++i) {
          totals[i] += states[i];
          states[i] = Splat(0);
        }
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i) {
      const int64_t at = (first + i) * p.channels + c;
      lanes.Store(fold.Finish(Fold::kSumsRowsApart ? totals[i] : states[i]), p.y + at);
    }
  });
}

template <class Fold>
HWY_INLINE void FoldSpan(const PixelSpan& pixels, const Fold& fold) {
  int64_t i = 0;
  for (; i + 6 <= pixels.count; i += 6) FoldBlock<6>(pixels, fold, i);
  for (; i + 2 <= pixels.count; i += 2) FoldBlock<2>(pixels, fold, i);
  if (i < pixels.count) FoldBlock<1>(pixels, fold, i);
}

}  // namespace

HWY_FLATTEN void MaxPool(const PixelSpan& pixels) { FoldSpan(pixels, Maximum()); }
HWY_FLATTEN void SumPool(const PixelSpan& pixels, float scale) { FoldSpan(pixels, ScaledSum{scale}); }

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MaxPool);
HWY_EXPORT(SumPool);

void MaxPool(const PixelSpan& pixels) { HWY_DYNAMIC_DISPATCH(MaxPool)(pixels); }
void SumPool(const PixelSpan& pixels, float scale) { HWY_DYNAMIC_DISPATCH(SumPool)(pixels, scale); }

}  // namespace caffe2_lite::simd
#endif
