#include "operators/cpu/simd/int16_points.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <limits>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/memory/memory.h"
#include "operators/cpu/simd/cache_lines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/int16_points.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/dot-inl.h"
#include "operators/cpu/simd/gemm/driver-inl.h"
#include "operators/cpu/simd/int16-inl.h"
#include "operators/cpu/simd/reduce_each-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

using winograd::FloatPoints;
using winograd::RoundedFilters;
using winograd::RoundedPoints;
using winograd::RoundedProduct;

bool MultipliesInt16Points() { return kMultipliesInt16; }

#if C2L_TARGET_HAS_AVX2

namespace {

// The channels of a segment, of which channel k shares its word with channel `words + k`, if there is one. ForEach
// calls `body(k, low_lanes, high_lanes)` for each vector of words.
struct AnyHalves {
  template <class Body>
  HWY_INLINE void ForEach(const Body& body) const {
    const int64_t pairs = channels - words;
    int64_t k = 0;
    for (; k + kLanes <= pairs; k += kLanes) body(k, Whole(), Whole());
    const auto part = [](int64_t left) { return Part{std::clamp<int64_t>(left, 0, kLanes)}; };
    for (; k < words; k += kLanes) body(k, part(std::min(words, channels) - k), part(pairs - k));
  }

  int64_t channels;
  int64_t words;
};

// The same for the usual sizes. On 32 channels a loop would take as long as its body.
template <int64_t kWords>
struct WholeHalves {
  template <class Body>
  static HWY_INLINE void ForEach(const Body& body) {
#pragma GCC unroll 16
    for (int64_t k = 0; k < words; k += kLanes) body(k, Whole(), Whole());
  }

  static constexpr int64_t words = kWords;
};

// Every point of every pixel goes through each step before any goes on, so that the latencies of their norms overlap.
// The arguments are copies that the stores cannot alias.
template <class Halves>
HWY_NOINLINE HWY_FLATTEN bool RoundHalves(const Halves halves, const FloatPoints from, const RoundedPoints to,
                                          int64_t first) {
  const RoundedFilters& filters = to.filters();
  const int64_t points = filters.points();
  const int64_t channels = filters.channels;
  const float* const channel_scales = &filters.channel_scales[filters.SegmentStart(from.segment)];
  // Calls `body(cell, scaled)` for each point of each pixel, where `scaled(k, lanes)` gives a vector of its channels.
  const auto for_each_point = [&](const auto& body) HWY_ATTR {
    for (int64_t pixel = 0; pixel < from.pixels; ++pixel) {
      const float* values = from.data + pixel * from.pixel_stride;
      const float* scales = channel_scales;
      int32_t* cell = to.Cell(0, from.segment, first + pixel);
      for (int64_t point = 0; point < points;
           ++point, values += from.point_stride, scales += channels, cell += to.point_stride())
        body(cell, [=](int64_t k, auto lanes) HWY_ATTR { return lanes.Load(values + k) * lanes.Load(scales + k); });
    }
  };

  Vec squares[FloatPoints::kMaxPixels];
  int64_t count = 0;
  for_each_point([&](int32_t* /*cell*/, const auto& scaled) HWY_ATTR {
    Vec sums[] = {Splat(kNoSquares), Splat(kNoSquares)};
    halves.ForEach([&](int64_t k, auto low_lanes, auto high_lanes) HWY_ATTR {
      const Vec low = scaled(k, low_lanes);
      const Vec high = scaled(halves.words + k, high_lanes);
      sums[0] = hn::MulAdd(low, low, sums[0]);
      sums[1] = hn::MulAdd(high, high, sums[1]);
    });
    squares[count++] = sums[0] + sums[1];
  });
  for (; count % kLanes != 0; count = Opaque(count + 1)) squares[count] = Splat(0);

  alignas(kAlignment) float factors[FloatPoints::kMaxPixels];
  alignas(kAlignment) float steps[FloatPoints::kMaxPixels];
  bool are_finite = true;
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec group[kLanes];
#pragma GCC unroll 16
    for (int j = 0; j < kLanes; ++j) group[j] = squares[i + j];
    const Vec norms = hn::Sqrt(AtLeast(SumEach(group), Splat(kLeastSquares)));
    are_finite &= hn::AllTrue(Tag(), norms <= Splat(std::numeric_limits<float>::max()));
    Whole::Store(Splat(kNarrowNorm) / norms, factors + i);
    Whole::Store(norms * Splat(1 / kNarrowNorm), steps + i);
  }

  count = 0;
  for_each_point([&](int32_t* cell, const auto& scaled) HWY_ATTR {
    const Vec factor = Splat(factors[count]);
    halves.ForEach([&](int64_t k, auto low_lanes, auto high_lanes) HWY_ATTR {
      StoreInts(Whole(), RoundToWords(scaled(k, low_lanes), scaled(halves.words + k, high_lanes), factor), cell + k);
    });
    cell[halves.words] = std::bit_cast<int32_t>(steps[count++]);
  });
  return are_finite;
}

// Some rows times one segment of each run of one panel.
struct PointTile {
  const int32_t* a;
  int64_t a_stride;
  const int64_t* starts;
  std::span<const int64_t> runs;
  const int32_t* b;
  int64_t depth;
  float* c;
  int64_t c_stride;
  bool adds;  // To the products of the segments before.
};

// Unlike the GEMM's tile, this scales the sums of each run, which may be only 16 words long, and has no epilogue.
template <bool kDot, int kRows, int kVectors>
HWY_FLATTEN void MultiplyPointTile(const PointTile& tile, Prefetch prefetch) {
  const int32_t* a[kRows];
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i) a[i] = tile.a + tile.starts[i] * tile.a_stride;
  const int32_t* b = tile.b;
  bool adds = tile.adds;
  for (const int64_t run : tile.runs) {
    Ints sums[kRows][kVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 16
      for (int j = 0; j < kVectors; ++j) sums[i][j] = SplatInt(0);
    }
    const int64_t first = run * tile.a_stride;
    const int64_t end = Opaque(first + tile.depth);
    // The tile takes every register of AVX2, and GCC spills some if it unrolls this.
#pragma GCC unroll 1
    for (int64_t k = first; k != end; ++k, b += kVectors * kLanes) {
      prefetch.Next();
      Ints row[kVectors];
#pragma GCC unroll 16
      for (int j = 0; j < kVectors; ++j) row[j] = hn::Load(IntTag(), b + j * kLanes);
#pragma GCC unroll 16
      for (int i = 0; i < kRows; ++i) AccumulatePairProducts<kDot>(sums[i], SplatInt(a[i][k]), row);
    }

    prefetch.Next();
    const int64_t c_stride = tile.c_stride;
    // The first sums are added to zeros, since a branch here would make the compiler spill them.
    static constexpr float kZeros[kPanelCols] = {};
    const float* const addend = adds ? tile.c : kZeros;
    const int64_t addend_stride = adds ? c_stride : 0;
    float* const c = tile.c;
#pragma GCC unroll 16
    for (int64_t i = 0, from = 0, to = 0; i < kRows;
         ++i, from = Opaque(from + addend_stride), to = Opaque(to + c_stride)) {
      const Vec scale = hn::BitCast(Tag(), SplatInt(a[i][end]));
#pragma GCC unroll 16
      for (int j = 0; j < kVectors; ++j) {
        const Vec sum = hn::ConvertTo(Tag(), sums[i][j]) * hn::BitCast(Tag(), hn::Load(IntTag(), b + j * kLanes));
        Whole::Store(hn::MulAdd(sum, scale, Whole::Load(addend + from + j * kLanes)), c + to + j * kLanes);
      }
    }
    b += kVectors * kLanes;
    adds = true;
  }
}

// By vectors, and then by rows.
template <bool kDot, int... kIndices>
constexpr auto PointTiles(std::integer_sequence<int, kIndices...> /*indices*/) {
  return std::array{&MultiplyPointTile<kDot, kIndices % kTileRows + 1, kIndices / kTileRows + 1>...};
}

}  // namespace

bool RoundPoints(const FloatPoints& from, const RoundedPoints& to, int64_t first) {
  const RoundedFilters& filters = to.filters();
  const int64_t channels = filters.SegmentStart(from.segment + 1) - filters.SegmentStart(from.segment);
  const int64_t words = filters.segment_words;
  switch (channels == 2 * words ? words : 0) {
    case 16: return RoundHalves(WholeHalves<16>(), from, to, first);
    case 32: return RoundHalves(WholeHalves<32>(), from, to, first);
    case 64: return RoundHalves(WholeHalves<64>(), from, to, first);
    default: return RoundHalves(AnyHalves{channels, words}, from, to, first);
  }
}

void MultiplyPoint(const RoundedProduct& product) {
  constexpr auto kIndices = std::make_integer_sequence<int, kTileVectors * kTileRows>();
  static constexpr std::array kTiles = {PointTiles<false>(kIndices), PointTiles<true>(kIndices)};
  const auto& multiply = kTiles[UsesDot() ? 1 : 0];
  const RoundedPoints& points = product.points;
  const RoundedFilters& filters = points.filters();
  const int64_t rows = std::ssize(product.starts);
  const int64_t tiles = CeilDiv(rows, kTileRows);
  const int64_t cols = filters.StripCols(product.strip);
  const TileHeights all_heights(rows, tiles);

  PointTile tile = {};
  tile.a_stride = points.pixel_stride();
  tile.runs = std::span(product.runs, filters.runs[product.point]);
  tile.b = filters.Words(product.strip, product.point);
  tile.depth = filters.segment_words;
  tile.c_stride = product.row_stride;
  const int64_t b_rows = std::ssize(tile.runs) * (tile.depth + 1);
  for (int64_t col = 0; col < cols; col += kPanelCols) {
    const int64_t width = std::min<int64_t>(kPanelCols, cols - col);
    const int64_t step = std::min<int64_t>(kCacheLine, CeilDiv(width * sizeof(int32_t), tiles));
    for (int64_t segment = 0; segment < filters.segments; ++segment, tile.b += b_rows * width) {
      tile.a = points.Cell(product.point, segment, 0);
      tile.adds = segment > 0;
      // The tiles share the fetching of as much again of the filters.
      Prefetch prefetch = {reinterpret_cast<const std::byte*>(tile.b + b_rows * width), step};
      TileHeights heights = all_heights;
      for (int64_t row = 0, height = 0; row < rows; row += height, prefetch.address += b_rows * step) {
        height = heights.Next();
        tile.starts = &product.starts[row];
        tile.c = product.products + row * product.row_stride + col;
        multiply[(width / kLanes - 1) * kTileRows + height - 1](tile, prefetch);
      }
    }
  }
}

#else

bool RoundPoints(const FloatPoints& /*from*/, const RoundedPoints& /*to*/, int64_t /*first*/) {
  Fail("there is no int16 Winograd for this processor");
}

void MultiplyPoint(const RoundedProduct& /*product*/) { Fail("there is no int16 Winograd for this processor"); }

#endif

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultipliesInt16Points);
HWY_EXPORT(RoundPoints);
HWY_EXPORT(MultiplyPoint);

bool winograd::MultipliesInt16() { return HWY_DYNAMIC_DISPATCH(MultipliesInt16Points)(); }

bool winograd::RoundedPoints::IsUsable(int64_t pixel) const {
  for (int64_t point = 0; point < filters_->points(); ++point) {
    for (int64_t segment = 0; segment < filters_->segments; ++segment) {
      if (!std::isfinite(std::bit_cast<float>(Cell(point, segment, pixel)[filters_->segment_words]))) return false;
    }
  }
  return true;
}

bool winograd::Round(const FloatPoints& from, const RoundedPoints& to, int64_t first) {
  return HWY_DYNAMIC_DISPATCH(RoundPoints)(from, to, first);
}

bool winograd::TransformAndRound(const Pixels& pixels, const RoundedPoints& to, int64_t tile) {
  static_assert(kPoints <= FloatPoints::kMaxPixels);
  const RoundedFilters& filters = to.filters();
  alignas(kAlignment) float points[kPoints * StaggeredStride(kSegmentChannels)];
  Pixels rest = pixels;
  bool is_usable = true;
  for (int64_t segment = 0; segment < filters.segments; ++segment) {
    const int64_t channels = filters.SegmentStart(segment + 1) - filters.SegmentStart(segment);
    const int64_t stride = StaggeredStride(channels);
    TransformInput(rest, channels, points, {stride});
    is_usable &= Round({points, stride, 0, 1, segment}, to, tile);
    for (const float*& pixel : rest) pixel += channels;
  }
  return is_usable;
}

void winograd::Multiply(const RoundedProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyPoint)(product); }

}  // namespace caffe2_lite::simd
#endif
