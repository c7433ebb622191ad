#include "operators/cpu/simd/resample.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/resample.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

using PositionTag = hn::RebindToSigned<Tag>;
using Positions = hn::Vec<PositionTag>;
static_assert(kTapPadding % kLanes == 0);

HWY_INLINE Positions SplatPosition(int64_t position) { return hn::Set(PositionTag(), static_cast<int32_t>(position)); }

template <Blend kBlend>
HWY_INLINE Vec Start() {
  return Splat(kBlend == Blend::kMax ? -std::numeric_limits<float>::infinity() : 0);
}

// The product is kept from fusing with the sum, so that an integer image rounds as it does on the plain path.
template <Blend kBlend>
HWY_INLINE Vec Step(Vec result, Vec weight, Vec value) {
  if constexpr (kBlend == Blend::kCopy) return value;
  const Vec product = InRegister(weight * value);
  return kBlend == Blend::kSum ? result + product : AtLeast(result, product);
}

// Calls `body(i)` for each i below kCount, in unrolled code.
template <int kCount, class Body>
HWY_INLINE void Unrolled(const Body& body) {
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) body(i);
}

// Calls `take(row, values)` with the columns `at` of each row. Where they lie within one vector or two, as in an
// enlargement or a smooth warp, a permutation takes the place of the far slower gather.
template <int kRows, class Take>
HWY_INLINE void ReadColumns(Positions at, const float* x, int64_t length, const Take& take) {
  const hn::RebindToUnsigned<Tag> unsigned_tag;
  const auto lies_within = [&](int64_t first, int64_t count) HWY_ATTR {
    return hn::AllTrue(unsigned_tag, hn::BitCast(unsigned_tag, at - SplatPosition(first)) <
                                         hn::Set(unsigned_tag, static_cast<uint32_t>(count)));
  };
  const auto lanes_from = [&](int64_t first) HWY_ATTR {
    return hn::IndicesFromVec(Tag(), hn::And(at - SplatPosition(first), SplatPosition(kLanes - 1)));
  };
  const int64_t leftmost = std::max(hn::GetLane(at), 0);
  if (length < kLanes && lies_within(0, length)) {
    return Unrolled<kRows>([&, lanes = lanes_from(0)](int row) HWY_ATTR {
      take(row, hn::TableLookupLanes(Part{length}.Load(x + row * length), lanes));
    });
  }
  if (const int64_t first = std::min(leftmost, length - kLanes); first >= 0 && lies_within(first, kLanes)) {
    return Unrolled<kRows>([&, lanes = lanes_from(first)](int row) HWY_ATTR {
      take(row, hn::TableLookupLanes(Whole::Load(x + row * length + first), lanes));
    });
  }
  if (const int64_t first = std::min(leftmost, length - 2 * kLanes); first >= 0 && lies_within(first, 2 * kLanes)) {
    const auto is_left = hn::RebindMask(Tag(), at < SplatPosition(first + kLanes));
    return Unrolled<kRows>([&, lanes = lanes_from(first)](int row) HWY_ATTR {
      const float* const window = x + row * length + first;
      take(row, hn::IfThenElse(is_left, hn::TableLookupLanes(Whole::Load(window), lanes),
                               hn::TableLookupLanes(Whole::Load(window + kLanes), lanes)));
    });
  }
  const auto is_inside = hn::RebindMask(Tag(), at > SplatPosition(kNowhere));
  const Positions inside = hn::Max(at, SplatPosition(0));
  Unrolled<kRows>([&](int row) HWY_ATTR {
    take(row, hn::IfThenElseZero(is_inside, hn::GatherIndex(Tag(), x + row * length, inside)));
  });
}

template <Blend kBlend, int kRows>
void BlendColumnsOf(const Taps taps, const float* x, int64_t length, float* y, int64_t y_stride) {
  for (int64_t i = 0; i < taps.points; i += kLanes) {
    Vec results[kRows];
    Unrolled<kRows>([&](int row) HWY_ATTR { results[row] = Start<kBlend>(); });
    for (int64_t tap = 0, at = i; tap < taps.per_point; ++tap, at += taps.stride) {
      const Vec weight = kBlend == Blend::kCopy ? Splat(1) : Whole::Load(taps.weights + at);
      ReadColumns<kRows>(hn::LoadU(PositionTag(), taps.positions + at), x, length, [&](int row, Vec values) HWY_ATTR {
        results[row] = Step<kBlend>(results[row], weight, values);
      });
    }
    if (i + kLanes <= taps.points) {
      Unrolled<kRows>([&](int row) HWY_ATTR { Whole::Store(results[row], y + row * y_stride + i); });
    } else {
      Unrolled<kRows>([&](int row) HWY_ATTR { Part{taps.points - i}.Store(results[row], y + row * y_stride + i); });
    }
  }
}

// Makes kVectors of one point's row, from `column` on.
template <Blend kBlend, int kVectors, class Lanes>
HWY_INLINE void BlendVectors(const Taps& taps, int64_t point, const Rows& x, int64_t column, Lanes lanes, float* y) {
  Vec results[kVectors];
  Unrolled<kVectors>([&](int i) HWY_ATTR { results[i] = Start<kBlend>(); });
  for (int64_t tap = 0, at = point; tap < taps.per_point; ++tap, at += taps.stride) {
    const int64_t position = taps.positions[at];
    // Both are worked out, so that the choice needs no branch.
    const float* const inside = x.data + Opaque(std::max<int64_t>(position - x.first, 0) * x.stride);
    const float* const row = (position == kNowhere ? x.zeros : inside) + column;
    const Vec weight = Splat(kBlend == Blend::kCopy ? 1 : taps.weights[at]);
    Unrolled<kVectors>([&](int i)
                           HWY_ATTR { results[i] = Step<kBlend>(results[i], weight, lanes.Load(row + i * kLanes)); });
  }
  Unrolled<kVectors>([&](int i) HWY_ATTR { lanes.Store(results[i], y + column + i * kLanes); });
}

// A row's last vectors step back to fit, and so repeat some work where a tail would need masks.
template <Blend kBlend, int kVectors>
void BlendRowsOf(const Taps taps, const Rows x, float* y) {
  constexpr int64_t kWidth = kVectors * kLanes;
  if (x.length < kWidth) {
    if constexpr (kVectors > 1) return BlendRowsOf<kBlend, kVectors / 2>(taps, x, y);
    for (int64_t point = 0; point < taps.points; ++point)
      BlendVectors<kBlend, 1>(taps, point, x, 0, Part{x.length}, y + point * x.length);
    return;
  }
  for (int64_t point = 0; point < taps.points; ++point, y += x.length) {
    for (int64_t i = 0; i < x.length; i += kWidth)
      BlendVectors<kBlend, kVectors>(taps, point, x, std::min(i, x.length - kWidth), Whole(), y);
  }
}

template <class Body>
HWY_INLINE void WithBlend(Blend blend, const Body& body) {
  switch (blend) {
    case Blend::kSum: return body(std::integral_constant<Blend, Blend::kSum>());
    case Blend::kMax: return body(std::integral_constant<Blend, Blend::kMax>());
    case Blend::kCopy: return body(std::integral_constant<Blend, Blend::kCopy>());
  }
}

void BlendColumns(const Taps& taps, const float* x, int64_t rows, int64_t length, float* y, int64_t y_stride) {
  constexpr int kRows = 4;  // These share the reading of the tables.
  WithBlend(taps.blend, [&](auto blend) HWY_ATTR {
    int64_t row = 0;
    for (; row + kRows <= rows; row += kRows)
      BlendColumnsOf<blend(), kRows>(taps, x + row * length, length, y + row * y_stride, y_stride);
    for (; row < rows; ++row) BlendColumnsOf<blend(), 1>(taps, x + row * length, length, y + row * y_stride, y_stride);
  });
}

void BlendRows(const Taps& taps, const Rows& x, float* y) {
  WithBlend(taps.blend, [&](auto blend) HWY_ATTR { BlendRowsOf<blend(), 4>(taps, x, y); });
}

// The pixels that stand at these whole positions along an axis, or kNowhere.
HWY_INLINE Positions PixelsAt(const SampledAxis& axis, Vec position) {
  using enum SampledAxis::Padding;
  const Vec last = Splat(static_cast<float>(axis.size - 1));
  const Vec nearest = Clip(position, Splat(0), last);
  Vec pixel = nearest;
  if (axis.padding == kZeros) {
    pixel = hn::IfThenElse(nearest == position, position, Splat(kNowhere));
  } else if (axis.padding != kBorder && axis.size > 1) {
    const Vec edge = Splat(axis.padding == kMirrorAtEdge ? 1 : 0);
    const Vec period = (last + edge) * Splat(2);
    const Vec phase = position - hn::Floor(position / period) * period;
    pixel = hn::IfThenElse(phase > last, period - phase - edge, phase);
  }
  return hn::ConvertTo(PositionTag(), pixel);
}

// Writes the weights of the pixels around each coordinate, and returns the position of the first.
template <int kTaps>
HWY_INLINE Vec Weigh(Vec coordinate, Vec* weights) {
  const Vec one = Splat(1);
  const Vec below = hn::Floor(coordinate);
  const Vec behind = coordinate - below;
  const Vec ahead = below + one - coordinate;
  if constexpr (kTaps == 1) {
    weights[0] = one;
    return hn::Round(coordinate);
  } else if constexpr (kTaps == 2) {
    weights[0] = ahead;
    weights[1] = behind;
    return below;
  } else {
    // Keys' cubic convolution kernel with a = -0.75, in factors that do not cancel.
    const Vec outer = Splat(-0.75F) * behind * ahead;
    weights[0] = outer * ahead;
    weights[1] = ahead * (one + behind - Splat(1.25F) * behind * behind);
    weights[2] = behind * (one + ahead - Splat(1.25F) * ahead * ahead);
    weights[3] = outer * behind;
    return below - one;
  }
}

template <int kTaps>
void SpreadInto(const SampledAxis axis, const float* coordinates, int64_t points, int64_t per_point, int64_t stride,
                int32_t* positions, float* weights) {
  for (int64_t i = 0; i < points; i += kLanes) {
    Vec own_weights[kTaps];
    Positions pixels[kTaps];
    const Vec first = Weigh<kTaps>(Whole::Load(coordinates + i), own_weights);
    Unrolled<kTaps>([&](int k) HWY_ATTR { pixels[k] = PixelsAt(axis, first + Splat(static_cast<float>(k))); });
    // Going backwards overwrites no tap before it is read.
    for (int64_t tap = per_point - 1; tap >= 0; --tap) {
      const Positions outer = hn::LoadU(PositionTag(), positions + tap * stride + i);
      const Vec weight = Whole::Load(weights + tap * stride + i);
      const Positions row = outer * SplatPosition(axis.size);
      Unrolled<kTaps>([&](int k) HWY_ATTR {
        const int64_t at = (tap * kTaps + k) * stride + i;
        const Positions nowhere = hn::BroadcastSignBit(hn::Or(outer, pixels[k]));
        hn::StoreU(hn::Or(row + pixels[k], nowhere), PositionTag(), positions + at);
        Whole::Store(weight * own_weights[k], weights + at);
      });
    }
  }
}

void SpreadTaps(const SampledAxis& axis, const float* coordinates, int64_t points, int64_t per_point, int64_t stride,
                int32_t* positions, float* weights) {
  const auto spread = axis.taps() == 1 ? SpreadInto<1> : axis.taps() == 2 ? SpreadInto<2> : SpreadInto<4>;
  spread(axis, coordinates, points, per_point, stride, positions, weights);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(BlendColumns);
HWY_EXPORT(BlendRows);
HWY_EXPORT(SpreadTaps);

void BlendColumns(const Taps& taps, const float* x, int64_t rows, int64_t length, float* y, int64_t y_stride) {
  HWY_DYNAMIC_DISPATCH(BlendColumns)(taps, x, rows, length, y, y_stride);
}

void BlendRows(const Taps& taps, const Rows& x, float* y) { HWY_DYNAMIC_DISPATCH(BlendRows)(taps, x, y); }

void SpreadTaps(const SampledAxis& axis, const float* coordinates, int64_t points, int64_t per_point, int64_t stride,
                int32_t* positions, float* weights) {
  HWY_DYNAMIC_DISPATCH(SpreadTaps)(axis, coordinates, points, per_point, stride, positions, weights);
}

}  // namespace caffe2_lite::simd
#endif
