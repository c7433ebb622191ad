#include "operators/cpu/simd/resample.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "caffe2_lite/base/machine.h"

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

HWY_INLINE Vec Gather(const float* x, const int32_t* at) {
#if HWY_TARGET == HWY_AVX2
  // AVX2's gather is slower than a load for each lane, on AMD's processors and on Intel's with current microcode.
  const auto four = [=](int i) HWY_ATTR { return _mm_setr_ps(x[at[i]], x[at[i + 1]], x[at[i + 2]], x[at[i + 3]]); };
  return Vec{_mm256_setr_m128(four(0), four(4))};
#else
  return hn::GatherIndex(Tag(), x, hn::LoadU(PositionTag(), at));
#endif
}

// Calls `take(row, values)` with the `columns` of each row. Where they lie within one vector or two, as in an
// enlargement or a smooth warp, a permutation takes the place of the far slower gather.
template <int kRows, class Take>
HWY_INLINE void ReadColumns(const int32_t* columns, const float* x, int64_t length, const Take& take) {
  const Positions at = hn::LoadU(PositionTag(), columns);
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
  if (hn::AllTrue(Tag(), is_inside)) {
    return Unrolled<kRows>([&](int row) HWY_ATTR { take(row, Gather(x + row * length, columns)); });
  }
  int32_t inside[kLanes];
  hn::StoreU(hn::Max(at, SplatPosition(0)), PositionTag(), inside);
  Unrolled<kRows>([&](int row)
                      HWY_ATTR { take(row, hn::IfThenElseZero(is_inside, Gather(x + row * length, inside))); });
}

template <Blend kBlend, int kRows>
HWY_FLATTEN void BlendColumnsOf(const Taps taps, const float* x, int64_t length, float* y, int64_t y_stride) {
  for (int64_t i = 0; i < taps.points; i += kLanes) {
    Vec results[kRows];
    Unrolled<kRows>([&](int row) HWY_ATTR { results[row] = Start<kBlend>(); });
    for (int64_t tap = 0, at = i; tap < taps.per_point; ++tap, at += taps.stride) {
      const Vec weight = kBlend == Blend::kCopy ? Splat(1) : Whole::Load(taps.weights + at);
      ReadColumns<kRows>(taps.positions + at, x, length, [&](int row, Vec values) HWY_ATTR {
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

template <class Lanes>
HWY_INLINE Vec LoadFloats(Lanes lanes, const float* x) {
  return lanes.Load(x);
}
HWY_INLINE Vec LoadFloats(Whole /*lanes*/, const uint8_t* x) {
  return hn::ConvertTo(Tag(), hn::PromoteTo(PositionTag(), hn::LoadU(hn::Rebind<uint8_t, Tag>(), x)));
}

// Both are worked out, so that the choice needs no branch.
template <class T>
HWY_INLINE const T* RowAt(const Rows<T>& x, int64_t position) {
  const T* const inside = x.data + Opaque(std::max<int64_t>(position - x.first, 0) * x.stride);
  return position == kNowhere ? x.zeros : inside;
}

// Makes kVectors of one point's row, from `column` on.
template <Blend kBlend, int kVectors, class T, class Lanes>
HWY_INLINE void BlendVectors(const Taps& taps, int64_t point, const Rows<T>& x, int64_t column, Lanes lanes, float* y) {
  Vec results[kVectors];
  Unrolled<kVectors>([&](int i) HWY_ATTR { results[i] = Start<kBlend>(); });
  for (int64_t tap = 0, at = point; tap < taps.per_point; ++tap, at += taps.stride) {
    const T* const row = RowAt(x, taps.positions[at]) + column;
    const Vec weight = Splat(kBlend == Blend::kCopy ? 1 : taps.weights[at]);
    Unrolled<kVectors>(
        [&](int i) HWY_ATTR { results[i] = Step<kBlend>(results[i], weight, LoadFloats(lanes, row + i * kLanes)); });
  }
  Unrolled<kVectors>([&](int i) HWY_ATTR { lanes.Store(results[i], y + column + i * kLanes); });
}

// A row's last vectors step back to fit, and so repeat some work where a tail would need masks.
template <Blend kBlend, int kVectors, class T>
HWY_FLATTEN void BlendRowsOf(const Taps taps, const Rows<T> x, float* y) {
  constexpr int64_t kWidth = kVectors * kLanes;
  if (x.length >= kWidth) {
    for (int64_t point = 0; point < taps.points; ++point, y += x.length) {
      for (int64_t i = 0; i < x.length; i += kWidth)
        BlendVectors<kBlend, kVectors>(taps, point, x, std::min(i, x.length - kWidth), Whole(), y);
    }
  } else if constexpr (kVectors > 1) {
    BlendRowsOf<kBlend, kVectors / 2>(taps, x, y);
  } else if constexpr (std::is_same_v<T, float>) {
    for (int64_t point = 0; point < taps.points; ++point)
      BlendVectors<kBlend, 1>(taps, point, x, 0, Part{x.length}, y + point * x.length);
  }
}

// The taps of a linear or a cubic filter are so few that they stay in registers for the whole of a long row.
template <int kTaps, class T>
HWY_FLATTEN void SumLongRows(const Taps taps, const Rows<T> x, float* y) {
  constexpr int kVectors = std::max<int>(kAlignment / sizeof(float) / kLanes, 1);
  constexpr int64_t kWidth = kVectors * kLanes;
  for (int64_t point = 0; point < taps.points; ++point, y += x.length) {
    const T* rows[kTaps];
    const T* next[kTaps];
    Vec weights[kTaps];
    Unrolled<kTaps>([&](int tap) HWY_ATTR {
      rows[tap] = RowAt(x, taps.positions[tap * taps.stride + point]);
      next[tap] = RowAt(x, taps.positions[tap * taps.stride + std::min(point + 1, taps.points - 1)]);
      weights[tap] = Splat(taps.weights[tap * taps.stride + point]);
    });
    const auto sum_at = [&](int64_t column) HWY_ATTR {
      Unrolled<kTaps>([&](int tap) HWY_ATTR { __builtin_prefetch(next[tap] + column); });
      Unrolled<kVectors>([&](int i) HWY_ATTR {
        Vec sum = Start<Blend::kSum>();
        Unrolled<kTaps>([&](int tap) HWY_ATTR {
          sum = Step<Blend::kSum>(sum, weights[tap], LoadFloats(Whole(), rows[tap] + column + i * kLanes));
        });
        Whole::Store(sum, y + column + i * kLanes);
      });
    };
    for (int64_t column = 0; column < x.length - kWidth; column += kWidth) sum_at(column);
    sum_at(x.length - kWidth);
  }
}

template <class T>
HWY_INLINE void SumRows(const Taps& taps, const Rows<T>& x, float* y) {
  constexpr int64_t kShortestLongRow = 64;
  if (x.length >= kShortestLongRow && taps.per_point == 2) return SumLongRows<2>(taps, x, y);
  if (x.length >= kShortestLongRow && taps.per_point == 4) return SumLongRows<4>(taps, x, y);
  BlendRowsOf<Blend::kSum, 4>(taps, x, y);
}

// Four rows share the reading of the tables, and so do the three of an image.
template <Blend kBlend>
void BlendColumnsAs(const Taps& taps, const float* x, int64_t rows, int64_t length, float* y, int64_t y_stride) {
  for (int64_t row = 0, count = 0; row < rows; row += count) {
    count = rows - row >= 3 ? std::min<int64_t>(rows - row, 4) : 1;
    const auto blend = count == 4   ? BlendColumnsOf<kBlend, 4>
                       : count == 3 ? BlendColumnsOf<kBlend, 3>
                                    : BlendColumnsOf<kBlend, 1>;
    blend(taps, x + row * length, length, y + row * y_stride, y_stride);
  }
}

void BlendColumns(const Taps& taps, const float* x, int64_t rows, int64_t length, float* y, int64_t y_stride) {
  switch (taps.blend) {
    case Blend::kSum: return BlendColumnsAs<Blend::kSum>(taps, x, rows, length, y, y_stride);
    case Blend::kMax: return BlendColumnsAs<Blend::kMax>(taps, x, rows, length, y, y_stride);
    case Blend::kCopy: return BlendColumnsAs<Blend::kCopy>(taps, x, rows, length, y, y_stride);
  }
}

void BlendFloatRows(const Taps& taps, const Rows<float>& x, float* y) {
  switch (taps.blend) {
    case Blend::kSum: return SumRows(taps, x, y);
    case Blend::kMax: return BlendRowsOf<Blend::kMax, 4>(taps, x, y);
    case Blend::kCopy: return BlendRowsOf<Blend::kCopy, 4>(taps, x, y);
  }
}

void BlendByteRows(const Taps& taps, const Rows<uint8_t>& x, float* y) { SumRows(taps, x, y); }

HWY_FLATTEN void ShrinkBilinear(const Taps down, const Taps across, const float* x, int64_t length, float* y) {
  constexpr int64_t kLine = kAlignment / sizeof(float);
  const auto row_at = [=](int64_t tap, int64_t point)
                          HWY_ATTR { return x + down.positions[tap * down.stride + point] * length; };
  // Each vector of results asks for its share of the next point's rows, so that reading them overlaps the arithmetic.
  const int64_t share = length * kLanes / across.points + 1;
  for (int64_t point = 0; point < down.points; ++point, y += across.points) {
    const int64_t next = std::min(point + 1, down.points - 1);
    const float* const rows[] = {row_at(0, point), row_at(1, point), row_at(0, next), row_at(1, next)};
    const Vec weights[] = {Splat(down.weights[point]), Splat(down.weights[down.stride + point])};
    int64_t asked = 0;
    ForEachVector(across.points, [&](int64_t i, auto lanes) HWY_ATTR {
      for (const int64_t end = std::min(length, (i / kLanes + 1) * share); asked < end; asked += kLine) {
        __builtin_prefetch(rows[2] + asked);
        __builtin_prefetch(rows[3] + asked);
      }
      Vec result = Start<Blend::kSum>();
      Unrolled<2>([&](int tap) HWY_ATTR {
        const int32_t* const at = across.positions + tap * across.stride + i;
        Vec column = Start<Blend::kSum>();
        Unrolled<2>([&](int row) HWY_ATTR { column = Step<Blend::kSum>(column, weights[row], Gather(rows[row], at)); });
        result = Step<Blend::kSum>(result, Whole::Load(across.weights + tap * across.stride + i), column);
      });
      lanes.Store(result, y + i);
    });
  }
}

// Uses the widest vector that fits a row.
template <class T, int64_t kStep = hn::MaxLanes(hn::ScalableTag<T>())>
void DoubleColumnsOf(const void* x, const int64_t* from, void* y, const int64_t* to, int64_t rows, int64_t length) {
  if constexpr (kStep > 1) {
    if (length < kStep) return DoubleColumnsOf<T, kStep / 2>(x, from, y, to, rows, length);
  }
  const hn::CappedTag<T, kStep> tag;
  for (int64_t row = 0; row < rows; ++row) {
    const T* const source = static_cast<const T*>(x) + from[row];
    T* const target = static_cast<T*>(y) + to[row];
    const auto double_at = [=](int64_t i) HWY_ATTR {
      const auto values = hn::LoadU(tag, source + i);
      hn::StoreInterleaved2(values, values, tag, target + 2 * i);
    };
    for (int64_t i = 0; i < length - kStep; i += kStep) double_at(i);
    double_at(length - kStep);
  }
}

void DoubleColumns(int64_t width, const void* x, const int64_t* from, void* y, const int64_t* to, int64_t rows,
                   int64_t length) {
  const auto of_width = width == 1   ? DoubleColumnsOf<uint8_t>
                        : width == 2 ? DoubleColumnsOf<uint16_t>
                                     : DoubleColumnsOf<uint32_t>;
  of_width(x, from, y, to, rows, length);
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
HWY_FLATTEN void SpreadInto(const SampledAxis axis, const float* coordinates, int64_t points, int64_t per_point,
                            int64_t stride, int32_t* positions, float* weights) {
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
HWY_EXPORT(BlendFloatRows);
HWY_EXPORT(BlendByteRows);
HWY_EXPORT(ShrinkBilinear);
HWY_EXPORT(DoubleColumns);
HWY_EXPORT(SpreadTaps);

void BlendColumns(const Taps& taps, const float* x, int64_t rows, int64_t length, float* y, int64_t y_stride) {
  HWY_DYNAMIC_DISPATCH(BlendColumns)(taps, x, rows, length, y, y_stride);
}

void BlendRows(const Taps& taps, const Rows<float>& x, float* y) { HWY_DYNAMIC_DISPATCH(BlendFloatRows)(taps, x, y); }

void BlendRows(const Taps& taps, const Rows<uint8_t>& x, float* y) { HWY_DYNAMIC_DISPATCH(BlendByteRows)(taps, x, y); }

void ShrinkBilinear(const Taps& down, const Taps& across, const float* x, int64_t length, float* y) {
  HWY_DYNAMIC_DISPATCH(ShrinkBilinear)(down, across, x, length, y);
}

void DoubleColumns(int64_t width, const void* x, const int64_t* from, void* y, const int64_t* to, int64_t rows,
                   int64_t length) {
  HWY_DYNAMIC_DISPATCH(DoubleColumns)(width, x, from, y, to, rows, length);
}

void SpreadTaps(const SampledAxis& axis, const float* coordinates, int64_t points, int64_t per_point, int64_t stride,
                int32_t* positions, float* weights) {
  HWY_DYNAMIC_DISPATCH(SpreadTaps)(axis, coordinates, points, per_point, stride, positions, weights);
}

}  // namespace caffe2_lite::simd
#endif
