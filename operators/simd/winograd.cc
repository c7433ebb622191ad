#include "operators/simd/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/simd/winograd.cc"
#include <hwy/foreach_target.h>

#include "operators/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

using winograd::kA;
using winograd::kA2;
using winograd::kB;
using winograd::kB2;
using winograd::kChannelBlock;
using winograd::kDivisors;
using winograd::kInputSide;
using winograd::kOutputSide;
using winograd::kPoints;

// A line's transform is a function from `in(i)` to `out(i, value)`.
struct KernelLine {
  static constexpr int kFrom = 3;
  static constexpr int kTo = kInputSide;

  template <class In, class Out>
  static HWY_INLINE void Transform(const In& in, const Out& out) {
    const Vec g0 = in(0), g1 = in(1), g2 = in(2);
    const auto evaluate = [&](int index, float p) HWY_ATTR {
      const Vec even = hn::MulAdd(Splat(p * p), g2, g0);
      const Vec divisor = Splat(kDivisors[index]);
      out(index, hn::MulAdd(Splat(p), g1, even) / divisor);
      out(index + 1, hn::NegMulAdd(Splat(p), g1, even) / divisor);
    };
    out(0, g0 / Splat(kDivisors[0]));
    evaluate(1, kA);
    evaluate(3, kB);
    out(5, g2);
  }
};

struct InputLine {
  static constexpr int kFrom = kInputSide;
  static constexpr int kTo = kInputSide;

  template <class In, class Out>
  static HWY_INLINE void Transform(const In& in, const Out& out) {
    const Vec d0 = in(0), d1 = in(1), d2 = in(2), d3 = in(3), d4 = in(4), d5 = in(5);
    const auto evaluate = [&](int index, float p, float other2) HWY_ATTR {
      const Vec even = hn::NegMulAdd(Splat(other2), d2, d4);
      const Vec odd = hn::NegMulAdd(Splat(other2), d1, d3);
      out(index, hn::MulAdd(Splat(p), odd, even));
      out(index + 1, hn::NegMulAdd(Splat(p), odd, even));
    };
    out(0, hn::MulAdd(Splat(kA2 * kB2), d0, hn::NegMulAdd(Splat(kA2 + kB2), d2, d4)));
    evaluate(1, kA, kB2);
    evaluate(3, kB, kA2);
    out(5, hn::MulAdd(Splat(kA2 * kB2), d1, hn::NegMulAdd(Splat(kA2 + kB2), d3, d5)));
  }
};

struct OutputLine {
  static constexpr int kFrom = kInputSide;
  static constexpr int kTo = kOutputSide;

  template <class In, class Out>
  static HWY_INLINE void Transform(const In& in, const Out& out) {
    const Vec m1 = in(1), m2 = in(2), m3 = in(3), m4 = in(4);
    const Vec even_a = m1 + m2, odd_a = m1 - m2, even_b = m3 + m4, odd_b = m3 - m4;
    out(0, in(0) + even_a + even_b);
    out(1, hn::MulAdd(Splat(kA), odd_a, Splat(kB) * odd_b));
    out(2, hn::MulAdd(Splat(kA2), even_a, Splat(kB2) * even_b));
    out(3, hn::MulAdd(Splat(kA2 * kA), odd_a, hn::MulAdd(Splat(kB2 * kB), odd_b, in(5))));
  }
};

// Transforms the columns of a square, then its rows: from `in(row, col)` to `out(row, col, value)`, in row-major order.
template <class Line, class In, class Out>
HWY_INLINE void TransformSquare(const In& in, const Out& out) {
  Vec half[Line::kTo][Line::kFrom];
#pragma GCC unroll 6
  for (int col = 0; col < Line::kFrom; ++col) {
    Line::Transform([&](int row) HWY_ATTR { return in(row, col); },
                    [&](int row, Vec v) HWY_ATTR { half[row][col] = v; });
  }
#pragma GCC unroll 6
  for (int row = 0; row < Line::kTo; ++row) {
    Line::Transform([&](int col) HWY_ATTR { return half[row][col]; },
                    [&](int col, Vec v) HWY_ATTR { out(row, col, v); });
  }
}

// Transforms `count` squares, whose elements are found by `source(row, col)`, into points.
template <class Line, class Source>
HWY_INLINE void ToPoints(const Source& source, int64_t count, float* points, winograd::Strides strides) {
  ForEachVector(count, [&](uint64_t i, auto lanes) HWY_ATTR {
    int64_t at = i / kChannelBlock * strides.block + i % kChannelBlock;
    TransformSquare<Line>([&](int row, int col) HWY_ATTR { return lanes.Load(source(row, col) + i); },
                          [&](int /*row*/, int /*col*/, Vec v) HWY_ATTR {
                            lanes.Store(v, points + at);
                            at = Opaque(at + strides.point);
                          });
  });
}

}  // namespace

HWY_FLATTEN void TransformKernels(const float* taps, int64_t count, float* points, int64_t point_stride) {
  ToPoints<KernelLine>([=](int row, int col) { return taps + (row * 3 + col) * count; }, count, points, {point_stride});
}

HWY_FLATTEN void TransformInput(const std::array<const float*, kPoints>& pixels, int64_t channels, float* points,
                                winograd::Strides strides) {
  ToPoints<InputLine>([&](int row, int col) { return pixels[row * kInputSide + col]; }, channels, points, strides);
}

HWY_FLATTEN void TransformOutput(const float* points, int64_t point_stride, int64_t channels,
                                 const winograd::OutputTile& where) {
  const winograd::OutputTile tile = where;  // A copy that the stores cannot alias.
  const Epilogue& epilogue = tile.epilogue;
  const Vec low = Splat(epilogue.activation.bounds().low);
  const Vec high = Splat(epilogue.activation.bounds().high);
  ForEachVector(channels, [&](int64_t c, auto lanes) HWY_ATTR {
    const Vec bias = epilogue.bias != nullptr ? lanes.Load(epilogue.bias + c) : Splat(0);
    TransformSquare<OutputLine>(
        [&](int row, int col) HWY_ATTR { return lanes.Load(points + (row * kInputSide + col) * point_stride + c); },
        [&](int row, int col, Vec v) HWY_ATTR {
          if (row >= tile.rows || col >= tile.cols) return;
          const int64_t at = row * tile.row_stride + col * tile.pixel_stride + c;
          v += bias;
          if (epilogue.residual != nullptr) v += lanes.Load(epilogue.residual + at);
          lanes.Store(Clip(v, low, high), tile.y + at);
        });
  });
  if (epilogue.activation.only_clips()) return;
  if (tile.pixel_stride == channels) {
    return simd::Activate(epilogue.activation, tile.y, tile.y, tile.cols * channels, tile.rows, tile.row_stride);
  }
  for (int row = 0; row < tile.rows; ++row) {
    float* const y = tile.y + row * tile.row_stride;
    simd::Activate(epilogue.activation, y, y, channels, tile.cols, tile.pixel_stride);
  }
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(TransformKernels);
HWY_EXPORT(TransformInput);
HWY_EXPORT(TransformOutput);

void winograd::TransformKernels(const float* taps, int64_t count, float* points, int64_t point_stride) {
  HWY_DYNAMIC_DISPATCH(TransformKernels)(taps, count, points, point_stride);
}

void winograd::TransformInput(const std::array<const float*, kPoints>& pixels, int64_t channels, float* points,
                              Strides strides) {
  HWY_DYNAMIC_DISPATCH(TransformInput)(pixels, channels, points, strides);
}

void winograd::TransformOutput(const float* points, int64_t point_stride, int64_t channels, const OutputTile& tile) {
  HWY_DYNAMIC_DISPATCH(TransformOutput)(points, point_stride, channels, tile);
}

}  // namespace caffe2_lite::simd
#endif
