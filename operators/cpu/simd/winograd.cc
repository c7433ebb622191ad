#include "operators/cpu/simd/winograd.h"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/winograd.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

using winograd::FirstOutputs;
using winograd::kA;
using winograd::kA2;
using winograd::kB;
using winograd::kB2;
using winograd::kChannelBlock;
using winograd::kDivisors;
using winograd::kInputSide;
using winograd::kOutputSide;
using winograd::kPoints;
using winograd::OutputSet;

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

HWY_FLATTEN void TransformInput(const winograd::Pixels& pixels, int64_t channels, float* points,
                                winograd::Strides strides) {
  ToPoints<InputLine>([&](int row, int col) { return pixels[row * kInputSide + col]; }, channels, points, strides);
}

HWY_FLATTEN void TransformOutput(const float* points, int64_t point_stride, int64_t channels,
                                 const winograd::OutputTile& where) {
  const winograd::OutputTile tile = where;  // A copy that the stores cannot alias.
  const Epilogue& epilogue = tile.epilogue;
  const Vec low = Splat(epilogue.activation.bounds().low);
  const Vec high = Splat(epilogue.activation.bounds().high);
  const unsigned stored = FirstOutputs(tile.rows, tile.cols) & ~tile.skipped;
  ForEachVector(channels, [&](int64_t c, auto lanes) HWY_ATTR {
    const Vec bias = epilogue.bias != nullptr ? lanes.Load(epilogue.bias + c) : Splat(0);
    TransformSquare<OutputLine>(
        [&](int row, int col) HWY_ATTR { return lanes.Load(points + (row * kInputSide + col) * point_stride + c); },
        [&](int row, int col, Vec v) HWY_ATTR {
          if ((stored >> (row * kOutputSide + col) & 1) == 0) return;
          const int64_t at = row * tile.row_stride + col * tile.pixel_stride + c;
          v += bias;
          if (epilogue.residual != nullptr) v += lanes.Load(epilogue.residual + at);
          lanes.Store(Clip(v, low, high), tile.y + at);
        });
  });
  if (epilogue.activation.only_clips()) return;
  if (tile.skipped != 0) {
    for (unsigned left = stored; left != 0; left &= left - 1) {
      const int output = std::countr_zero(left);
      float* const y = tile.y + output / kOutputSide * tile.row_stride + output % kOutputSide * tile.pixel_stride;
      simd::Activate(epilogue.activation, y, y, channels);
    }
    return;
  }
  if (tile.pixel_stride == channels) {
    return simd::Activate(epilogue.activation, tile.y, tile.y, tile.cols * channels, tile.rows, tile.row_stride);
  }
  for (int row = 0; row < tile.rows; ++row) {
    float* const y = tile.y + row * tile.row_stride;
    simd::Activate(epilogue.activation, y, y, channels, tile.cols, tile.pixel_stride);
  }
}

// The sums of squares stay spread over the lanes for as long as they can.
HWY_FLATTEN OutputSet FindFaint(const winograd::Pixels& pixels, std::span<const float> scales, int rows, int cols) {
  constexpr float kLeastTrusted = 1e-30F;
  Vec across[kInputSide][kOutputSide];  // Of three neighbouring pixels.
  Vec whole = Splat(0);
  for (int row = 0; row < kInputSide; ++row) {
    Vec squares[kInputSide] = {Splat(0), Splat(0), Splat(0), Splat(0), Splat(0), Splat(0)};
    ForEachVector(std::ssize(scales), [&](int64_t c, auto lanes) HWY_ATTR {
      const Vec scale = lanes.Load(scales.data() + c);
#pragma GCC unroll 6
      for (int col = 0; col < kInputSide; ++col) {
        const Vec v = lanes.Load(pixels[row * kInputSide + col] + c) * scale;
        squares[col] = hn::MulAdd(v, v, squares[col]);
      }
    });
#pragma GCC unroll 4
    for (int col = 0; col < kOutputSide; ++col) across[row][col] = squares[col] + squares[col + 1] + squares[col + 2];
    whole += across[row][0] + across[row][kOutputSide - 1];
  }
  const float total = Sum(whole);
  const bool is_trusted = total > kLeastTrusted && total < 1 / kLeastTrusted;
  if (!is_trusted) return FirstOutputs(rows, cols);
  const float least = total / (winograd::kFaintness * winograd::kFaintness);
  const auto window = [&](int row, int col)
                          HWY_ATTR { return across[row][col] + across[row + 1][col] + across[row + 2][col]; };

  // No window has less than the least of each lane, which clears most tiles with one sum.
  Vec faintest = whole;
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; ++col) faintest = hn::Min(faintest, window(row, col));
  }
  if (Sum(faintest) >= least) return 0;
  OutputSet faint = 0;
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; ++col) faint |= (Sum(window(row, col)) < least ? 1 : 0) << (row * kOutputSide + col);
  }
  return faint;
}

HWY_FLATTEN uint64_t FindNonZero(const winograd::Pixels& pixels, int64_t channels) {
  uint64_t found = 0;
  for (int i = 0; i < kPoints; ++i) {
    Vec bits = Splat(0);
    ForEachVector(channels, [&](int64_t c, auto lanes) HWY_ATTR { bits = hn::Or(bits, lanes.Load(pixels[i] + c)); });
    found |= uint64_t{!hn::AllTrue(Tag(), bits == Splat(0))} << i;
  }
  return found;
}

HWY_FLATTEN void FinishZeros(const Epilogue& epilogue, float* y, int64_t channels) {
  const Vec low = Splat(epilogue.activation.bounds().low);
  const Vec high = Splat(epilogue.activation.bounds().high);
  ForEachVector(channels, [&](int64_t c, auto lanes) HWY_ATTR {
    const Vec bias = epilogue.bias != nullptr ? lanes.Load(epilogue.bias + c) : Splat(0);
    lanes.Store(Clip(epilogue.residual != nullptr ? bias + lanes.Load(epilogue.residual + c) : bias, low, high), y + c);
  });
  if (!epilogue.activation.only_clips()) simd::Activate(epilogue.activation, y, y, channels);
}

HWY_FLATTEN float SumMagnitudes(const float* filters, int64_t taps, int64_t count, float* sums) {
  Vec total = Splat(0);
  ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
    Vec sum = Splat(0);
    for (int64_t tap = 0; tap < taps; ++tap) sum += hn::Abs(lanes.Load(filters + tap * count + i));
    lanes.Store(sum, sums + i);
    total += sum;
  });
  return Sum(total);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(TransformKernels);
HWY_EXPORT(TransformInput);
HWY_EXPORT(TransformOutput);
HWY_EXPORT(FindFaint);
HWY_EXPORT(FindNonZero);
HWY_EXPORT(FinishZeros);
HWY_EXPORT(SumMagnitudes);

void winograd::TransformKernels(const float* taps, int64_t count, float* points, int64_t point_stride) {
  HWY_DYNAMIC_DISPATCH(TransformKernels)(taps, count, points, point_stride);
}

void winograd::TransformInput(const winograd::Pixels& pixels, int64_t channels, float* points, Strides strides) {
  HWY_DYNAMIC_DISPATCH(TransformInput)(pixels, channels, points, strides);
}

void winograd::TransformOutput(const float* points, int64_t point_stride, int64_t channels, const OutputTile& tile) {
  HWY_DYNAMIC_DISPATCH(TransformOutput)(points, point_stride, channels, tile);
}

winograd::OutputSet winograd::FindFaint(const Pixels& pixels, std::span<const float> scales, int rows, int cols) {
  return HWY_DYNAMIC_DISPATCH(FindFaint)(pixels, scales, rows, cols);
}

uint64_t winograd::FindNonZero(const Pixels& pixels, int64_t channels) {
  return HWY_DYNAMIC_DISPATCH(FindNonZero)(pixels, channels);
}

void winograd::FinishZeros(const Epilogue& epilogue, float* y, int64_t channels) {
  HWY_DYNAMIC_DISPATCH(FinishZeros)(epilogue, y, channels);
}

float winograd::SumMagnitudes(const float* filters, int64_t taps, int64_t count, float* sums) {
  return HWY_DYNAMIC_DISPATCH(SumMagnitudes)(filters, taps, count, sums);
}

}  // namespace caffe2_lite::simd
#endif
