#include "operators/cpu/simd/line_winograd.h"

#include "caffe2_lite/base/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/line_winograd.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/reduce_each-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

using line_winograd::kEnergyFloats;
using line_winograd::kMaxPoints;
using line_winograd::kMaxTaps;
using line_winograd::kOutputs;
using line_winograd::Points;

// The polynomials are evaluated at pairs of opposite nodes, at zero if the number of points is even, and at infinity.
// Of all multiples of 1/8, these nodes amplify rounding errors least: by at most 2.1, 2.8, 3.8 and 5.5 for 5 to 8
// points, where F(4x4, 3x3) has 8.4. All the coefficients of the input and output transforms are exact.
template <int kPoints>
struct Scheme {
  static constexpr int kPairs = (kPoints - 1) / 2;
  static constexpr int kZero = 1 - kPoints % 2;  // Its index is 0, and pair k has 2k + kZero and the next.
  static constexpr std::array<float, 3> kNodes = kPoints == 5   ? std::array{0.375F, 1.25F, 0.F}
                                                 : kPoints == 6 ? std::array{0.75F, 1.375F, 0.F}
                                                 : kPoints == 7 ? std::array{0.25F, 0.875F, 1.75F}
                                                                : std::array{0.5F, 1.F, 2.F};

  // Row k has the coefficients, in x^2, of the product of x^2 - node^2 over all pairs but k. The last leaves out none.
  static constexpr auto kProducts = [] {
    std::array<std::array<float, kPairs + 1>, kPairs + 1> products = {};
    for (int k = 0; k <= kPairs; ++k) {
      products[k][0] = 1;
      for (int pair = 0; pair < kPairs; ++pair) {
        for (int i = kPairs; i >= 0 && pair != k; --i)
          products[k][i] = (i > 0 ? products[k][i - 1] : 0) - kNodes[pair] * kNodes[pair] * products[k][i];
      }
    }
    return products;
  }();

  static constexpr float Node(int point) {
    if (point < kZero) return 0;
    return (point - kZero) % 2 == 0 ? kNodes[(point - kZero) / 2] : -kNodes[(point - kZero) / 2];
  }

  // What a filter's value at a finite point is divided by.
  static constexpr float Divisor(int point) {
    double product = 1;
    for (int other = 0; other < kPoints - 1; ++other) product *= other != point ? Node(point) - Node(other) : 1;
    return static_cast<float>(product);
  }

  // The sum of every second element of `d`, weighted by a row of kProducts.
  static HWY_INLINE Vec Combine(int row, const Vec* d) {
    const int degree = row == kPairs ? kPairs : kPairs - 1;
    Vec sum = d[2 * degree];
#pragma GCC unroll 4
    for (int i = degree - 1; i >= 0; --i) sum = hn::MulAdd(Splat(kProducts[row][i]), d[2 * i], sum);
    return sum;
  }

  static HWY_FLATTEN void TransformFilters(const std::array<const float*, kMaxTaps>& taps, int64_t count,
                                           const Points& points) {
    constexpr int kTaps = kPoints - kOutputs + 1;
    ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR {
      Vec g[kTaps];
      for (int t = 0; t < kTaps; ++t) g[t] = taps[t] != nullptr ? lanes.Load(taps[t] + i) : Splat(0);
#pragma GCC unroll 8
      for (int point = 0; point < kPoints - 1; ++point) {
        Vec value = g[kTaps - 1];
        for (int t = kTaps - 2; t >= 0; --t) value = hn::MulAdd(value, Splat(Node(point)), g[t]);
        lanes.Store(value / Splat(Divisor(point)), points.data + point * points.stride + i);
      }
      lanes.Store(g[kTaps - 1], points.data + (kPoints - 1) * points.stride + i);
    });
  }

  static HWY_INLINE void TransformInput(const line_winograd::InputTiles& tiles, const Points& points) {
    ForEachVector(tiles.count * tiles.channels, [&](int64_t i, auto lanes) HWY_ATTR {
      Vec d[kPoints];
#pragma GCC unroll 8
      for (int p = 0; p < kPoints; ++p) d[p] = lanes.Load(tiles.pixels[p] + i);
      const auto store = [&](Vec v) HWY_ATTR {
        lanes.Store(v, points.data + i);
        i = Opaque(i + points.stride);
      };
      if constexpr (kZero == 1) store(Combine(kPairs, d));
#pragma GCC unroll 4
      for (int k = 0; k < kPairs; ++k) {
        const Vec even = Combine(k, d + kZero);
        const Vec odd = Combine(k, d + kZero + 1);
        store(hn::MulAdd(Splat(kNodes[k]), even, odd));
        store(hn::NegMulAdd(Splat(kNodes[k]), even, odd));
      }
      store(Combine(kPairs, d + kZero));
    });
  }

  static HWY_INLINE void Measure(const line_winograd::InputTiles& tiles, int64_t tile, float* energies) {
    constexpr int kSums = RoundUp(kPoints + 1, kLanes);
    static_assert(kSums <= kEnergyFloats);
    Vec sums[kSums];
#pragma GCC unroll 16
    for (Vec& sum : sums) sum = Splat(0);
    ForEachVector(tiles.channels, [&](int64_t c, auto lanes) HWY_ATTR {
      const Vec weight = lanes.Load(tiles.pixel_weights + c);
      Vec all = Splat(0);
#pragma GCC unroll 8
      for (int p = 0; p < kPoints; ++p) {
        const Vec v = lanes.Load(tiles.pixels[p] + tile * tiles.channels + c);
        const Vec square = v * v;
        all += square;
        sums[p] = hn::MulAdd(square, weight, sums[p]);
      }
      sums[kPoints] = hn::MulAdd(all, lanes.Load(tiles.tile_weights + c), sums[kPoints]);
    });
#pragma GCC unroll 16
    for (int i = 0; i < kSums; i += kLanes) Whole::Store(SumEach(sums + i), energies + i);
  }

  // The arguments are copies that the stores cannot alias.
  static HWY_FLATTEN void TransformInputs(const line_winograd::InputTiles tiles, const Points points, float* energies) {
    TransformInput(tiles, points);
    for (int64_t tile = 0; tile < tiles.count; ++tile) Measure(tiles, tile, energies + tile * kEnergyFloats);
  }

  template <class In>
  static HWY_INLINE void TransformOutput(const In& in, Vec (&y)[kOutputs]) {
    y[0] = kZero == 1 ? in(0) : Splat(0);
    y[1] = y[2] = Splat(0);
    y[3] = in(kPoints - 1);
#pragma GCC unroll 4
    for (int k = 0; k < kPairs; ++k) {
      const Vec plus = in(2 * k + kZero);
      const Vec minus = in(2 * k + kZero + 1);
      const float node = kNodes[k];
      y[0] += plus + minus;
      y[1] = hn::MulAdd(Splat(node), plus - minus, y[1]);
      y[2] = hn::MulAdd(Splat(node * node), plus + minus, y[2]);
      y[3] = hn::MulAdd(Splat(node * node * node), plus - minus, y[3]);
    }
  }

  static HWY_FLATTEN void TransformOutputs(const Points points, const line_winograd::OutputTiles tiles) {
    const Epilogue& epilogue = tiles.epilogue;
    const Vec low = Splat(epilogue.activation.bounds().low);
    const Vec high = Splat(epilogue.activation.bounds().high);
    for (int64_t tile = 0; tile < tiles.count; ++tile) {
      const float* const from = points.data + tile * tiles.items;
      const int64_t place = tiles.places[tile];
      const unsigned written = tiles.written[tile];
      ForEachVector(tiles.channels, [&](int64_t c, auto lanes) HWY_ATTR {
        Vec y[kOutputs];
        TransformOutput([&](int point) HWY_ATTR { return lanes.Load(from + point * points.stride + c); }, y);
        const Vec bias = epilogue.bias != nullptr ? lanes.Load(epilogue.bias + c) : Splat(0);
#pragma GCC unroll 4
        for (int o = 0; o < kOutputs; ++o) {
          if ((written >> o & 1) == 0) continue;
          const int64_t at = place + o * tiles.step + c;
          Vec v = y[o] + bias;
          if (epilogue.residual != nullptr) v += lanes.Load(epilogue.residual + at);
          lanes.Store(Clip(v, low, high), tiles.y + at);
        }
      });
    }
  }
};

template <class Body>
HWY_INLINE void WithScheme(const Points& points, const Body& body) {
  switch (points.count) {
    case 5: return body(Scheme<5>());
    case 6: return body(Scheme<6>());
    case 7: return body(Scheme<7>());
    default: return body(Scheme<kMaxPoints>());
  }
}

}  // namespace

void TransformLineFilters(const std::array<const float*, kMaxTaps>& taps, int64_t count, const Points& points) {
  WithScheme(points, [&]<class S>(S) HWY_ATTR { S::TransformFilters(taps, count, points); });
}

void TransformLineInputs(const line_winograd::InputTiles& tiles, const Points& points, float* energies) {
  WithScheme(points, [&]<class S>(S) HWY_ATTR { S::TransformInputs(tiles, points, energies); });
}

void TransformLineOutputs(const Points& points, const line_winograd::OutputTiles& tiles) {
  WithScheme(points, [&]<class S>(S) HWY_ATTR { S::TransformOutputs(points, tiles); });
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(TransformLineFilters);
HWY_EXPORT(TransformLineInputs);
HWY_EXPORT(TransformLineOutputs);

void line_winograd::TransformFilters(const std::array<const float*, kMaxTaps>& taps, int64_t count,
                                     const Points& points) {
  HWY_DYNAMIC_DISPATCH(TransformLineFilters)(taps, count, points);
}

void line_winograd::TransformInputs(const InputTiles& tiles, const Points& points, float* energies) {
  HWY_DYNAMIC_DISPATCH(TransformLineInputs)(tiles, points, energies);
}

void line_winograd::TransformOutputs(const Points& points, const OutputTiles& tiles) {
  HWY_DYNAMIC_DISPATCH(TransformLineOutputs)(points, tiles);
}

}  // namespace caffe2_lite::simd
#endif
