#include "operators/cpu/simd/winograd_product.h"

#include <algorithm>
#include <array>

#include "caffe2_lite/base/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/winograd_product.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

using winograd::kA;
using winograd::kB;
using winograd::kChannelBlock;
using winograd::kDivisors;
using winograd::kGroupFloats;
using winograd::kGroupTiles;
using winograd::kInputSide;

constexpr int64_t kKernelFloats = 9 * kChannelBlock;
constexpr int64_t kPointFloats = kGroupTiles * kChannelBlock;
// The inputs whose half-transformed kernels are in the L1 cache at one time.
constexpr int64_t kChunkInputs = 32;

// A line's six points come in pairs: those at 0 and infinity, at a and -a, and at b and -b.
constexpr int kPairs = 3;
constexpr int kPairPoints[kPairs][2] = {{0, 5}, {1, 2}, {3, 4}};
constexpr int kPairsAtOnce = kRegisters >= 32 ? kPairs : 1;

// A pair of points of the line of taps at `g`, less their divisors.
HWY_INLINE void Evaluate(int pair, const Vec (&g)[3], Vec (&points)[2]) {
  const float p = pair == 1 ? kA : kB;
  const Vec even = hn::MulAdd(Splat(p * p), g[2], g[0]);
  points[0] = pair == 0 ? g[0] : hn::MulAdd(Splat(p), g[1], even);
  points[1] = pair == 0 ? g[2] : hn::NegMulAdd(Splat(p), g[1], even);
}

// One row of points of one group, for a chunk of inputs.
struct Row {
  const float* taps;  // For each input the three taps of its kernel's row, once the columns have been transformed.
  int64_t tap_step;
  int64_t input_step;
  int64_t inputs;
  const float* points;
  float* sums;
  bool is_first;
  bool is_last;
  float divisor;
};

// The kernels that are needed next, and the bytes by which to advance.
struct Prefetcher {
  HWY_INLINE void Fetch() {
    __builtin_prefetch(next, 0, 2);
    next += step;
  }

  const char* next;
  int64_t step;
};

template <int kFirstPair>
HWY_NOINLINE HWY_FLATTEN void MultiplyRow(const Row& row, Prefetcher& shared_prefetcher) {
  constexpr int kSums = kPairsAtOnce * 2 * kGroupTiles;
  const auto column = [](int sum) { return kPairPoints[kFirstPair + sum / kGroupTiles / 2][sum / kGroupTiles % 2]; };
  const auto offset = [=](int sum) { return column(sum) * kPointFloats + sum % kGroupTiles * kChannelBlock; };
  Vec sums[kSums];
#pragma GCC unroll 24
  for (int i = 0; i < kSums; ++i) sums[i] = row.is_first ? Splat(0) : Whole::Load(row.sums + offset(i));

  Prefetcher prefetcher = shared_prefetcher;
  const float* taps = row.taps;
  for (int64_t first = 0; first < row.inputs; first += kChannelBlock) {
    const float* x = row.points + first / kChannelBlock * kGroupFloats;
    const float* const end = x + std::min(kChannelBlock, row.inputs - first);
    for (; x != end; ++x, taps += row.input_step) {
      prefetcher.Fetch();
      prefetcher.Fetch();
      const Vec g[] = {InRegister(Whole::Load(taps)), InRegister(Whole::Load(taps + row.tap_step)),
                       InRegister(Whole::Load(taps + 2 * row.tap_step))};
#pragma GCC unroll 3
      for (int pair = 0; pair < kPairsAtOnce; ++pair) {
        Vec weights[2];
        Evaluate(kFirstPair + pair, g, weights);
#pragma GCC unroll 8
        for (int i = pair * 2 * kGroupTiles; i < (pair + 1) * 2 * kGroupTiles; ++i) {
          sums[i] = hn::MulAdd(Splat(x[offset(i)]), weights[i / kGroupTiles % 2], sums[i]);
        }
      }
    }
  }
  shared_prefetcher = prefetcher;

  const float row_factor = 1 / row.divisor;
  const bool is_last = row.is_last;
  float* const to = row.sums;
#pragma GCC unroll 24
  for (int i = 0; i < kSums; ++i) {
    Whole::Store(is_last ? sums[i] * Splat(row_factor * (1 / kDivisors[column(i)])) : sums[i], to + offset(i));
  }
}

// Transforms the columns of `count` kernels to one pair of rows: [input, row of the pair, tap].
HWY_INLINE void TransformColumns(int pair, const float* kernels, int64_t count, float* to) {
  for (int64_t k = 0; k < count; ++k, kernels += kKernelFloats, to += 6 * kLanes) {
#pragma GCC unroll 3
    for (int col = 0; col < 3; ++col) {
      const auto tap = [&](int row) HWY_ATTR { return Whole::Load(kernels + (3 * row + col) * kChannelBlock); };
      Vec rows[2];
      Evaluate(pair, {tap(0), tap(1), tap(2)}, rows);
      Whole::Store(rows[0], to + col * kLanes);
      Whole::Store(rows[1], to + (3 + col) * kLanes);
    }
  }
}

// One chunk of inputs, for the vector of outputs that begins at `lane`.
void MultiplyChunk(const winograd::RawProduct& product, int64_t first, int64_t lane, Prefetcher& prefetcher) {
  const int64_t count = std::min(kChunkInputs, product.inputs - first);
  const float* const kernels = product.kernels + first * kKernelFloats + lane;
  const int64_t group_stride = CeilDiv(product.inputs, kChannelBlock) * kGroupFloats;
  HWY_ALIGN float half[kChunkInputs * 6 * kLanes];
  for (int pair = 0; pair < kPairs; ++pair) {
    if (pair > 0) TransformColumns(pair, kernels, count, half);
    for (int side = 0; side < 2; ++side) {
      const int index = kPairPoints[pair][side];
      const int64_t at = index * kInputSide * kPointFloats;
      Row row = {.taps = pair == 0 ? kernels + side * 6 * kChannelBlock : half + side * 3 * kLanes,
                 .tap_step = pair == 0 ? kChannelBlock : kLanes,
                 .input_step = pair == 0 ? kKernelFloats : 6 * kLanes,
                 .inputs = count,
                 .points = product.points + first / kChannelBlock * kGroupFloats + at,
                 .sums = product.products + at + lane,
                 .is_first = first == 0,
                 .is_last = first + count == product.inputs,
                 .divisor = kDivisors[index]};
      for (int64_t group = 0; group < product.groups; ++group, row.points += group_stride, row.sums += kGroupFloats) {
        MultiplyRow<0>(row, prefetcher);
        if constexpr (kPairsAtOnce == 1) {
          MultiplyRow<1>(row, prefetcher);
          MultiplyRow<2>(row, prefetcher);
        }
      }
    }
  }
}

}  // namespace

void MultiplyRaw(const winograd::RawProduct& product) {
  const int64_t fetches = 2 * kInputSide * (kPairs / kPairsAtOnce) * (kChannelBlock / kLanes) * product.groups;
  for (int64_t first = 0; first < product.inputs; first += kChunkInputs) {
    const float* const next = product.kernels + std::min(product.inputs, first + kChunkInputs) * kKernelFloats;
    Prefetcher prefetcher = {reinterpret_cast<const char*>(next), CeilDiv(kKernelFloats * sizeof(float), fetches)};
    for (int64_t lane = 0; lane < kChannelBlock; lane += kLanes) MultiplyChunk(product, first, lane, prefetcher);
  }
}

bool MultipliesWholeRows() { return kPairsAtOnce == kPairs; }

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyRaw);
HWY_EXPORT(MultipliesWholeRows);

void winograd::Multiply(const RawProduct& product) { HWY_DYNAMIC_DISPATCH(MultiplyRaw)(product); }
bool winograd::MultipliesWholeRows() { return HWY_DYNAMIC_DISPATCH(MultipliesWholeRows)(); }

}  // namespace caffe2_lite::simd
#endif
