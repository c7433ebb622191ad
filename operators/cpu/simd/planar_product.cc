#include "operators/cpu/simd/planar_product.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/planar_product.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// A vector of neighbouring pixels. Lanes beyond `count` are computed from whatever follows, and dropped.
struct Pixels {
  int64_t start;
  int64_t place;
  int64_t count;
};

// It is a multiple of every tile's.
constexpr int kBatchVectors = 8;
using Batch = std::array<Pixels, kBatchVectors>;

// `sums` is [output, vector, lane].
HWY_NOINLINE void StoreLanes(const PlanarProduct& p, std::span<const PlanarProduct::Output> outputs,
                             std::span<const Pixels> vectors, const float* sums) {
  const auto is_whole = [](const Pixels& pixels) { return pixels.count == kLanes; };
  if (p.step == 2 && std::ranges::all_of(vectors, is_whole)) {
    // The two phases of a stride of 2 fill whole vectors together.
    const int64_t stride = std::ssize(vectors) * kLanes;
    for (; outputs.size() > 1 && outputs[1].place == outputs[0].place + 1; outputs = outputs.subspan(2)) {
      for (const Pixels& pixels : vectors) {
        hn::StoreInterleaved2(Whole::Load(sums), Whole::Load(sums + stride), Tag(),
                              p.y + outputs[0].place + pixels.place);
        sums += kLanes;
      }
      sums += stride;
    }
  }
  for (const PlanarProduct::Output& output : outputs) {
    for (const Pixels& pixels : vectors) {
      float* const to = p.y + output.place + pixels.place;
      if (pixels.count < kLanes) {
        for (int64_t i = 0; i < pixels.count; ++i) to[i * p.step] = sums[i];
      } else if (p.step == 1) {
        Whole::Store(Whole::Load(sums), to);
      } else {
#pragma GCC unroll 16
        for (int64_t i = 0; i < kLanes; ++i) to[i * p.step] = sums[i];
      }
      sums += kLanes;
    }
  }
}

template <int kOutputs, int kVectors, bool kIsAtEnd = false>
HWY_NOINLINE void MultiplyTile(const PlanarProduct& p, int64_t output, const Pixels* pixels) {
  // No hardware follows as many streams as there are planes.
  constexpr int kPrefetchBytes = 256;
  Vec sums[kOutputs][kVectors];
  std::array<const float*, kOutputs> filters;
  std::array<const float*, kVectors> x;
#pragma GCC unroll 8
  for (int j = 0; j < kVectors; ++j) x[j] = p.x.data() + pixels[j].start;
#pragma GCC unroll 8
  for (int i = 0; i < kOutputs; ++i) {
    filters[i] = p.filters + p.outputs[output + i].filter;
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j)
      sums[i][j] = Splat(p.bias != nullptr ? p.bias[p.outputs[output + i].channel] : 0);
  }
  for (const PlanarProduct::Term term : p.terms) {
    const auto load = [&](int j) HWY_ATTR {
      return kIsAtEnd ? Part{pixels[j].count}.Load(x[j] + term.input) : InRegister(Whole::Load(x[j] + term.input));
    };
    if constexpr (kOutputs > kVectors) {
      Vec inputs[kVectors];
#pragma GCC unroll 8
      for (int j = 0; j < kVectors; ++j) inputs[j] = load(j);
#pragma GCC unroll 8
      for (int i = 0; i < kOutputs; ++i) {
        const Vec weight = Splat(filters[i][term.filter]);
#pragma GCC unroll 8
        for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(inputs[j], weight, sums[i][j]);
      }
    } else {
      __builtin_prefetch(reinterpret_cast<const char*>(x[0] + term.input) + kPrefetchBytes);
      Vec weights[kOutputs];
#pragma GCC unroll 8
      for (int i = 0; i < kOutputs; ++i) weights[i] = Splat(filters[i][term.filter]);
#pragma GCC unroll 8
      for (int j = 0; j < kVectors; ++j) {
        const Vec input = load(j);
#pragma GCC unroll 8
        for (int i = 0; i < kOutputs; ++i) sums[i][j] = hn::MulAdd(input, weights[i], sums[i][j]);
      }
    }
  }
  HWY_ALIGN float lanes[kOutputs * kVectors * kLanes];
#pragma GCC unroll 16
  for (int i = 0; i < kOutputs * kVectors; ++i) Whole::Store(sums[i / kVectors][i % kVectors], lanes + i * kLanes);
  StoreLanes(p, p.outputs.subspan(output, kOutputs), {pixels, kVectors}, lanes);
}

// Takes as many outputs as a tile has, and returns how many those are.
template <int kOutputs, int kVectors, bool kIsAtEnd = false>
HWY_INLINE int MultiplyTiles(const PlanarProduct& p, int64_t output, const Batch& batch, int vectors) {
  for (int j = 0; j < vectors; j += kVectors) MultiplyTile<kOutputs, kVectors, kIsAtEnd>(p, output, &batch[j]);
  return kOutputs;
}

HWY_INLINE void MultiplyBatch(const PlanarProduct& p, Batch& batch, int vectors) {
  const int64_t last = batch[vectors - 1].start;
  std::fill(batch.begin() + vectors, batch.end(), Pixels{last, 0, 0});
  const bool is_at_end = !p.terms.empty() && last + p.terms.back().input + kLanes > std::ssize(p.x);
  for (int64_t output = 0; output < std::ssize(p.outputs);) {
    const int64_t left = std::ssize(p.outputs) - output;
    output += is_at_end                ? MultiplyTiles<1, 4, true>(p, output, batch, vectors)
              : left >= 6              ? MultiplyTiles<6, 2>(p, output, batch, vectors)
              : left == 3 || left == 5 ? MultiplyTiles<3, 4>(p, output, batch, vectors)
              : left > 1               ? MultiplyTiles<2, 4>(p, output, batch, vectors)
                                       : MultiplyTiles<1, 8>(p, output, batch, vectors);
  }
}

}  // namespace

void MultiplyPlanes(const PlanarProduct& p, int64_t begin, int64_t end) {
  Batch batch;
  int vectors = 0;
  for (int64_t line = begin / p.width; line * p.width < end; ++line) {
    const int64_t first = std::max<int64_t>(begin - line * p.width, 0);
    const int64_t last = std::min(end - line * p.width, p.width);
    for (int64_t i = first; i < last; i += kLanes) {
      // A whole vector is cheaper to store than a part, so the last one overlaps the one before.
      const int64_t at = std::max(first, std::min(i, last - kLanes));
      batch[vectors++] = {p.starts[line] + at, p.places[line] + at * p.step, std::min<int64_t>(kLanes, last - at)};
      if (vectors == kBatchVectors) MultiplyBatch(p, batch, std::exchange(vectors, 0));
    }
  }
  if (vectors > 0) MultiplyBatch(p, batch, vectors);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyPlanes);

void MultiplyPlanes(const PlanarProduct& product, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(MultiplyPlanes)(product, begin, end);
}

}  // namespace caffe2_lite::simd
#endif
