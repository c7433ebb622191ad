// What the microkernels that give float32 do with a tile of sums. The bias, the residual and clipping happen in
// registers, and the rest of the epilogue while a few tiles are in the L1 cache.
#if defined(C2L_SIMD_GEMM_FLOAT_RESULTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_GEMM_FLOAT_RESULTS_INL_H
#undef C2L_SIMD_GEMM_FLOAT_RESULTS_INL_H
#else
#define C2L_SIMD_GEMM_FLOAT_RESULTS_INL_H
#endif

#include <cstdint>

#include "operators/cpu/simd/gemm.h"
#include "operators/cpu/simd/gemm/driver-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// A processor whose best is AVX2 tends to have half that cache. On a Zen 3, half the block and fetching c ahead gain
// about 4% on the benchmark models, whereas a Zen 5 loses by fetching c.
constexpr bool kHasSmallCache = HWY_TARGET == HWY_AVX2;
// An activation waits for this many results, so that the latencies of its long chains overlap.
constexpr int64_t kActivatedVectors = 48;

// Where one register tile of one pass goes.
struct ResultTile {
  const float* bias;    // May be null.
  const float* addend;  // May be null. Laid out as c.
  float* c;
  int64_t c_stride;
  const int64_t* c_offsets;  // May be null.
  int64_t last_lanes;        // The columns in the last vector.
  Activation::Bounds bounds;
};

// Where rows are not aligned, the line with which each begins came with the tile to its left.
template <int kRows, int kVectors>
HWY_INLINE void PrefetchTile(const float* c, int64_t stride) {
#pragma GCC unroll 16
  for (int64_t i = 0, row = 0; i < kRows; ++i, row = Opaque(row + stride)) {
#pragma GCC unroll 16
    for (int j = kVectors * kLanes - 1; j >= 0; j -= kCacheLine / static_cast<int>(sizeof(float)))
      __builtin_prefetch(c + row + j);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void StartTile(const ResultTile& tile, Vec (&sums)[kRows][kVectors]) {
#pragma GCC unroll 16
  for (int j = 0; j < kVectors; ++j) {
    const float* bias = tile.bias;
    const Vec start = bias == nullptr    ? Splat(0)
                      : j < kVectors - 1 ? Whole::Load(bias + j * kLanes)
                                         : Part{tile.last_lanes}.Load(bias + j * kLanes);
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) sums[i][j] = start;
  }
}

template <bool kIsScattered, int kRows, int kVectors, class Last>
HWY_INLINE void StoreTile(const ResultTile& tile, Vec (&sums)[kRows][kVectors], Last last) {
  const Vec low = Splat(tile.bounds.low);
  const Vec high = Splat(tile.bounds.high);
  const float* const addend = tile.addend;
  float* const c = tile.c;
  const int64_t stride = tile.c_stride;
#pragma GCC unroll 16
  for (int64_t i = 0, row = 0; i < kRows; ++i, row = Opaque(row + stride)) {
    const auto store = [&](int j, auto lanes) HWY_ATTR {
      const int64_t at = (kIsScattered ? tile.c_offsets[i] : row) + j * kLanes;
      lanes.Store(Clip(addend != nullptr ? sums[i][j] + lanes.Load(addend + at) : sums[i][j], low, high), c + at);
    };
#pragma GCC unroll 16
    for (int j = 0; j < kVectors - 1; ++j) store(j, Whole());
    store(kVectors - 1, last);
  }
}

// These two are for a tile whose rows are `c_stride` apart.
template <int kRows, int kVectors>
HWY_INLINE void PrefetchStridedTile(const ResultTile& tile) {
  if (tile.addend != nullptr) PrefetchTile<kRows, kVectors>(tile.addend, tile.c_stride);
  if (kHasSmallCache && tile.addend != tile.c) PrefetchTile<kRows, kVectors>(tile.c, tile.c_stride);
}

template <int kRows, int kVectors>
HWY_INLINE void StoreStridedTile(const ResultTile& tile, Vec (&sums)[kRows][kVectors]) {
  if (tile.last_lanes == kLanes) {
    StoreTile<false>(tile, sums, Whole());
  } else {
    StoreTile<false>(tile, sums, Part{tile.last_lanes});
  }
}

// These two are for any tile.
template <int kRows, int kVectors>
HWY_INLINE void PrefetchResults(const ResultTile& tile) {
  if (tile.c_offsets != nullptr) {
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      PrefetchTile<1, kVectors>(tile.c + tile.c_offsets[i], 0);
      if (tile.addend != nullptr) PrefetchTile<1, kVectors>(tile.addend + tile.c_offsets[i], 0);
    }
  } else {
    PrefetchStridedTile<kRows, kVectors>(tile);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void StoreResults(const ResultTile& tile, Vec (&sums)[kRows][kVectors]) {
  if (tile.c_offsets == nullptr) {
    StoreStridedTile(tile, sums);
  } else if (tile.last_lanes == kLanes) {
    StoreTile<true>(tile, sums, Whole());
  } else {
    StoreTile<true>(tile, sums, Part{tile.last_lanes});
  }
}

// The part of the epilogue that does not happen in registers, for rows that are `c_stride` apart from `at` on.
HWY_INLINE void FinishEvenRows(const Gemm& gemm, int64_t at, int64_t rows, int64_t col, int64_t cols) {
  float* c = gemm.c + at + col;
  const Epilogue epilogue = gemm.epilogue.At(col, at + col);
  if (!epilogue.activation.only_clips()) simd::Activate(epilogue.activation, c, c, cols, rows, gemm.c_stride);
  if (epilogue.gate == nullptr) return;
  for (const float* gate = epilogue.gate; rows > 0; --rows, c += gemm.c_stride, gate += gemm.c_stride)
    ForEachVector(
        cols, [&](int64_t j, auto lanes) HWY_ATTR { lanes.Store(lanes.Load(c + j) * lanes.Load(gate + j), c + j); });
}

// The same for any rows.
HWY_INLINE void FinishRows(const Gemm& gemm, int64_t begin, int64_t end, int64_t col, int64_t cols) {
  const int64_t* const offsets = gemm.c_offsets;
  for (int64_t next = end; begin < end; begin = next) {
    if (offsets != nullptr) {
      for (next = begin + 1; next < end && offsets[next] == offsets[next - 1] + gemm.c_stride;) ++next;
    }
    FinishEvenRows(gemm, offsets != nullptr ? offsets[begin] : begin * gemm.c_stride, next - begin, col, cols);
  }
}

// The part of a microkernel that places its tiles in the result, and finishes them.
class FloatResults {
 public:
  HWY_INLINE bool IsEpilogueDue(int64_t waiting) const { return activates_ && waiting * vectors_ >= kActivatedVectors; }

  HWY_INLINE void ApplyEpilogue(int64_t begin, int64_t end) const {
    if (activates_) FinishRows(gemm_, begin, end, col_, cols_);
  }

 protected:
  HWY_INLINE explicit FloatResults(const Gemm& gemm) : gemm_(gemm) {}

  HWY_INLINE void BeginResults(const Pass& pass, ResultTile& tile) {
    const Epilogue& epilogue = gemm_.epilogue;
    const bool is_first = pass.b_row == 0;
    col_ = pass.col;
    cols_ = pass.cols;
    vectors_ = pass.vectors;
    addend_ = is_first ? epilogue.residual : gemm_.c;
    activates_ = pass.is_last && (!epilogue.activation.only_clips() || epilogue.gate != nullptr);
    tile.bias = is_first && epilogue.bias != nullptr ? epilogue.bias + pass.col : nullptr;
    tile.c_stride = gemm_.c_stride;
    tile.last_lanes = pass.cols - (pass.vectors - 1) * kLanes;
    tile.bounds = (pass.is_last ? epilogue.activation : Activation()).bounds();
  }

  HWY_INLINE void PlaceResults(int64_t row, ResultTile& tile) const {
    const bool is_scattered = gemm_.c_offsets != nullptr;
    const int64_t at = (is_scattered ? 0 : row * gemm_.c_stride) + col_;
    tile.c_offsets = is_scattered ? gemm_.c_offsets + row : nullptr;
    tile.addend = addend_ != nullptr ? addend_ + at : nullptr;
    tile.c = gemm_.c + at;
  }

  HWY_INLINE const Gemm& gemm() const { return gemm_; }
  HWY_INLINE int64_t vectors() const { return vectors_; }

 private:
  const Gemm& gemm_;
  // Of the pass.
  int64_t col_ = 0;
  int64_t cols_ = 0;
  int64_t vectors_ = 0;
  const float* addend_ = nullptr;
  bool activates_ = false;
};

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
