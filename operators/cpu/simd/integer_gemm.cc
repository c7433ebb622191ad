#include "operators/cpu/simd/integer_gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/integer_gemm.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/dot-inl.h"
#include "operators/cpu/simd/gemm/driver-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

using enum IntegerForm;

constexpr int kWordBytes = sizeof(int32_t);
constexpr PanelLayout kLayout = LayoutOf(8 * kWordBytes);
static_assert(kPanelCols <= SumBlock::kStride && SumBlock::kMaxRows % kTileRows == 0);

// A block of a's rows, and their results, stay in the L2 cache while the panels pass. Blocks that fit L1 made the QDQ
// resnet50 no faster, and the quantised MiniLM 3% slower.
constexpr int64_t kBlockBytes = 256 * 1024;
constexpr int64_t kMinBlockRows = 9 * SumBlock::kMaxRows;
constexpr int64_t kMaxBlockRows = 32 * SumBlock::kMaxRows;
// What the tiles of one pass have in common.
struct Panel {
  std::span<const int64_t> runs;
  int64_t run_bytes;
  const int32_t* b;
  std::span<const Correction> corrections = {};
};

#if C2L_TARGET_HAS_AVX2
// In each half of a lane, the saturated sum of two products of unsigned bytes of `a` and signed bytes of `b`.
HWY_INLINE auto SumsOfTwoProducts(Ints a, Ints b) {
#if C2L_TARGET_HAS_AVX512
  return hn::Vec512<int16_t>{_mm512_maddubs_epi16(a.raw, b.raw)};
#else
  return hn::Vec256<int16_t>{_mm256_maddubs_epi16(a.raw, b.raw)};
#endif
}
#endif

// Adds the products of one word of each row, or of two, with the words of `b`.
template <IntegerForm kForm, int kWords, int kRows, int kVectors>
HWY_INLINE void AddProducts(const uint8_t* const* rows, int64_t k, const int32_t* b, Ints (&sums)[kRows][kVectors]) {
  Ints words[kWords * kVectors];
#pragma GCC unroll 8
  for (int j = 0; j < kWords * kVectors; ++j) words[j] = hn::Load(IntTag(), b + j * kLanes);
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
    const auto splat = [&](int64_t at) HWY_ATTR {
      int32_t word = 0;
      std::memcpy(&word, rows[i] + at, sizeof(word));
      return SplatInt(word);
    };
    const Ints first = splat(k);
    [[maybe_unused]] const Ints last = splat(k + (kWords - 1) * kWordBytes);
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      if constexpr (kForm == kInt16) {
        sums[i][j] = AddPairProducts(sums[i][j], first, words[j]);
      } else if constexpr (kForm == kDotBytes) {
        sums[i][j] = AddQuadProducts(sums[i][j], first, words[j]);
      } else {
#if C2L_TARGET_HAS_AVX2
        auto halves = SumsOfTwoProducts(first, words[j]);
        if constexpr (kWords == 2) halves += SumsOfTwoProducts(last, words[kVectors + j]);
        const auto ones = hn::BitCast(IntTag(), hn::Set(hn::DFromV<decltype(halves)>(), 1));
        sums[i][j] = AddPairProducts(sums[i][j], hn::BitCast(IntTag(), halves), ones);
        // Otherwise the compiler does all the multiplications first, and spills their products.
        asm volatile("" : "+v"(sums[i][j].raw));
#endif
      }
    }
  }
}

template <IntegerForm kForm, int kRows, int kVectors>
HWY_FLATTEN void MultiplyWordTile(const ByteRows& a, int64_t row, const Panel& panel, Prefetch prefetch, int32_t* to) {
  const uint8_t* rows[kRows];
  Ints sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
    rows[i] = a.Row(row + i);
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) sums[i][j] = SplatInt(0);
  }

  const int32_t* b = panel.b;
  for (const int64_t run : panel.runs) {
    int64_t k = run;
    const int64_t end = run + panel.run_bytes;
    if constexpr (kForm == kSumsOfFour) {
      for (; k + 2 * kWordBytes <= end; k += 2 * kWordBytes, b += 2 * kVectors * kLanes) {
        prefetch.Next();
        prefetch.Next();
        AddProducts<kForm, 2>(rows, k, b, sums);
      }
    }
    for (; k != end; k += kWordBytes, b += kVectors * kLanes) {
      prefetch.Next();
      AddProducts<kForm, 1>(rows, k, b, sums);
    }
  }

#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) hn::Store(sums[i][j], IntTag(), to + i * SumBlock::kStride + j * kLanes);
  }
  if constexpr (kForm == kSumsOfTwo || kForm == kSumsOfFour) {
    const int64_t* const runs = panel.runs.data();
    for (const auto [run, index, col, excess] : panel.corrections) {
      const int64_t k = runs[run] + index;
      auto* const column = reinterpret_cast<uint32_t*>(to) + col;  // Unsigned, so that the sums may wrap.
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) column[i * SumBlock::kStride] += rows[i][k] * excess;
    }
  }
}

// Only x86 has the forms of bytes: Arm's instruction takes no unsigned activations.
template <IntegerForm kForm, int... kIndices>
constexpr auto TileKernels(std::integer_sequence<int, kIndices...> /*indices*/) {
  constexpr IntegerForm kTaken = C2L_TARGET_HAS_AVX2 ? kForm : kInt16;
  return std::array{&MultiplyWordTile<kTaken, kIndices / kTileVectors + 1, kIndices % kTileVectors + 1>...};
}
constexpr auto kTileIndices = std::make_integer_sequence<int, kTileRows * kTileVectors>();
constexpr std::array kTileKernels = {TileKernels<kInt16>(kTileIndices), TileKernels<kDotBytes>(kTileIndices),
                                     TileKernels<kSumsOfTwo>(kTileIndices), TileKernels<kSumsOfFour>(kTileIndices)};

// A tile takes the whole depth, and leaves its sums in a SumBlock for the epilogue.
class IntegerMicrokernel {
 public:
  using Problem = IntegerGemm;

  // Without prefetching the quantised MiniLM takes 25% longer on 16 tokens. On two threads, spare tasks gain the QDQ
  // resnet50 up to 3%.
  static constexpr MicrokernelTraits kTraits = {.lane_bits = kLayout.lane_bits,
                                                .one_tile_prefetches = true,
                                                .tasks_per_worker = 8,
                                                .min_task_rows = 2 * SumBlock::kMaxRows};

  static HWY_INLINE GemmShape ShapeOf(const IntegerGemm& gemm) {
    const PackedMatrix& b = gemm.b.words;
    const int64_t row_bytes = std::max<int64_t>(b.rows * kWordBytes + b.cols * gemm.epilogue.element_size(), 1);
    return {.begin = gemm.begin,
            .end = gemm.end,
            .runs = gemm.a.runs,
            .b = b,
            .block_rows = std::clamp(kBlockBytes / row_bytes, kMinBlockRows, kMaxBlockRows) / kTileRows * kTileRows,
            .wants_wide_tasks = gemm.b.zero_points != nullptr};  // Each task sums its rows again.
  }

  static HWY_INLINE int64_t TileCount(int64_t rows, int64_t /*vectors*/) { return CeilDiv(rows, kTileRows); }

  HWY_INLINE IntegerMicrokernel(const IntegerGemm& gemm, int64_t begin, int64_t end)
      : gemm_(gemm), begin_(begin), tiles_(kTileKernels[static_cast<size_t>(gemm.b.form)]) {
    if (gemm.b.zero_points != nullptr) SumRows(end);
  }

  HWY_INLINE void Begin(const Pass& pass) {
    panel_ = {pass.runs, pass.length * kWordBytes, reinterpret_cast<const int32_t*>(pass.b)};
    if (gemm_.b.corrections != nullptr) panel_.corrections = (*gemm_.b.corrections)[pass.col / kPanelCols];
    col_ = pass.col;
    cols_ = pass.cols;
    vectors_ = pass.vectors;
  }

  HWY_INLINE void MultiplyTile(int64_t row, int64_t rows, int64_t waiting, Prefetch prefetch) {
    tiles_[(rows - 1) * kTileVectors + vectors_ - 1](gemm_.a, row, panel_, prefetch,
                                                     sums_ + waiting * SumBlock::kStride);
  }

  static HWY_INLINE bool IsEpilogueDue(int64_t waiting) { return waiting + kTileRows > SumBlock::kMaxRows; }

  HWY_INLINE void ApplyEpilogue(int64_t begin, int64_t end) {
    const PackedIntegers& b = gemm_.b;
    if (b.zero_points != nullptr) SubtractOuterProduct(row_sums_ + (begin - begin_), end - begin, b.zero_points + col_);
    simd::Finish(gemm_.epilogue, {sums_, b.column_sums + col_, begin, gemm_.col + col_, end - begin, cols_});
  }

 private:
  HWY_INLINE void SumRows(int64_t end) {
    panel_ = {gemm_.a.runs, gemm_.b.words.rows / gemm_.b.layout.runs * kWordBytes, gemm_.b.ones};
    TileHeights heights(end - begin_, TileCount(end - begin_, vectors_));
    for (int64_t row = begin_; row < end;) {
      const int64_t rows = heights.Next();
      MultiplyTile(row, rows, 0, {reinterpret_cast<const std::byte*>(panel_.b), 0});
      for (int64_t i = 0; i < rows; ++i, ++row) row_sums_[row - begin_] = sums_[i * SumBlock::kStride];
    }
  }

  HWY_INLINE void SubtractOuterProduct(const int32_t* left, int64_t rows, const int32_t* right) {
    for (int64_t j = 0, width = vectors_ * kLanes; j < width; j += kLanes) {
      const Ints factors = hn::Load(IntTag(), right + j);
      for (int64_t i = 0; i < rows; ++i) {
        int32_t* const at = sums_ + i * SumBlock::kStride + j;
        hn::Store(hn::Load(IntTag(), at) - SplatInt(left[i]) * factors, IntTag(), at);
      }
    }
  }

  alignas(kAlignment) int32_t sums_[SumBlock::kMaxRows * SumBlock::kStride];
  int32_t row_sums_[kMaxBlockRows];
  const IntegerGemm& gemm_;
  int64_t begin_;
  const decltype(kTileKernels)::value_type& tiles_;
  // Of the pass.
  Panel panel_ = {};
  int64_t col_ = 0;
  int64_t cols_ = 0;
  int64_t vectors_ = 1;
};

}  // namespace

void MultiplyIntegers(const IntegerGemm& gemm, int threads) { RunGemm<IntegerMicrokernel>(gemm, threads); }

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(MultiplyIntegers);

void Multiply(const IntegerGemm& gemm, int threads) { HWY_DYNAMIC_DISPATCH(MultiplyIntegers)(gemm, threads); }

}  // namespace caffe2_lite::simd
#endif
