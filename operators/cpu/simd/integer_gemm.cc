#include "operators/cpu/simd/integer_gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/threads/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/integer_gemm.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/dot-inl.h"
#include "operators/cpu/simd/gemm/driver-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// Arm's instruction takes no unsigned activations.
constexpr bool kMayHaveVnni = C2L_TARGET_HAS_AVX2;
bool UsesVnni() { return kMayHaveVnni && UsesDot(); }

template <bool kVnni>
HWY_INLINE Ints AddWordProducts(Ints sums, Ints a, Ints b) {
  return kVnni ? AddQuadProducts(sums, a, b) : AddPairProducts(sums, a, b);
}

int FactorsPerWord() { return UsesVnni() ? 4 : 2; }

constexpr int kWordBytes = sizeof(int32_t);
constexpr PanelLayout kLayout = LayoutOf(8 * kWordBytes);
static_assert(kPanelCols <= SumBlock::kStride && SumBlock::kMaxRows % kTileRows == 0);

// A block of a's rows, and their results, stay in the L2 cache while the panels pass. Blocks that fit L1 made the QDQ
// resnet50 no faster, and the quantised MiniLM 3% slower.
constexpr int64_t kBlockBytes = 256 * 1024;
constexpr int64_t kMinBlockRows = 9 * SumBlock::kMaxRows;
constexpr int64_t kMaxBlockRows = 32 * SumBlock::kMaxRows;
// The elements to pack that take a microsecond or two, and so pay for another thread.
constexpr int64_t kMinTaskElements = 32 * 1024;

int64_t RunWords(const IntegerLayout& layout) { return CeilDiv(layout.run_length, FactorsPerWord()); }
int64_t DepthInWords(const IntegerLayout& layout) { return layout.runs * RunWords(layout); }

// What the tiles of one pass have in common.
struct Panel {
  std::span<const int64_t> runs;
  int64_t run_bytes;
  const int32_t* b;
};

template <bool kVnni, int kRows, int kVectors>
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
    for (int64_t k = run, end = run + panel.run_bytes; k != end; k += kWordBytes, b += kVectors * kLanes) {
      prefetch.Next();
      Ints words[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) words[j] = hn::Load(IntTag(), b + j * kLanes);
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        int32_t word = 0;
        std::memcpy(&word, rows[i] + k, sizeof(word));
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) sums[i][j] = AddWordProducts<kVnni>(sums[i][j], SplatInt(word), words[j]);
      }
    }
  }

#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) hn::Store(sums[i][j], IntTag(), to + i * SumBlock::kStride + j * kLanes);
  }
}

template <bool kVnni, int... kIndices>
constexpr auto TileKernels(std::integer_sequence<int, kIndices...> /*indices*/) {
  return std::array{&MultiplyWordTile<kVnni, kIndices / kTileVectors + 1, kIndices % kTileVectors + 1>...};
}
constexpr auto kTileIndices = std::make_integer_sequence<int, kTileRows * kTileVectors>();
constexpr std::array kTileKernels = {TileKernels<false>(kTileIndices), TileKernels<kMayHaveVnni>(kTileIndices)};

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
      : gemm_(gemm), begin_(begin), tiles_(kTileKernels[UsesVnni() ? 1 : 0]) {
    if (gemm.b.zero_points != nullptr) SumRows(end);
  }

  HWY_INLINE void Begin(const Pass& pass) {
    panel_ = {pass.runs, pass.length * kWordBytes, reinterpret_cast<const int32_t*>(pass.b)};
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
    panel_ = {gemm_.a.runs, RunWords(gemm_.b.layout) * kWordBytes, gemm_.b.ones};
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

// Up to a vector of elements that lie `stride` apart, as signed bytes.
HWY_INLINE Ints LoadSigned(const uint8_t* from, int64_t stride, int64_t count, bool is_signed) {
  Ints bytes;
  if (stride == 1) {
    bytes = count == kLanes ? LoadBytes(Whole(), from) : LoadBytes(Part{count}, from);
  } else {
    alignas(kAlignment) int32_t lanes[kLanes] = {};
    for (int64_t i = 0; i < count; ++i) lanes[i] = from[i * stride];
    bytes = hn::Load(IntTag(), lanes);
  }
  return hn::Xor(bytes, SplatInt(SignFlip(is_signed))) - SplatInt(0x80);
}

// Packs the vector of columns that begins at `col`, and writes their sums and zero points.
void PackColumns(const IntegerLayout& layout, const IntegerWeights& w, int64_t col, int32_t* words, int32_t* sums,
                 int32_t* zero_points) {
  const int64_t count = std::min<int64_t>(kLanes, layout.cols - col);
  const int64_t panel_col = col / kPanelCols * kPanelCols;
  const int64_t width = std::min<int64_t>(kPanelCols, RoundUp(layout.cols - panel_col, kLanes));
  words += panel_col * DepthInWords(layout) + col - panel_col;

  const uint8_t zero = 0;
  const int64_t step = w.zero_points != nullptr && w.zero_point_varies ? 1 : 0;
  const Ints zero_point =
      LoadSigned(w.zero_points != nullptr ? w.zero_points + col * step : &zero, step, count, w.is_signed);
  const int bits = 32 / FactorsPerWord();
  Ints sum = SplatInt(0);
  for (int64_t run = 0, row = 0; run < layout.runs; ++run) {
    for (const int64_t end = row + layout.run_length; row < end; words += width) {
      Ints word = SplatInt(0);
      for (int shift = 0; shift < 32 && row < end; shift += bits, ++row) {
        const int64_t offset = w.row_offsets != nullptr ? w.row_offsets[row] : row * layout.cols;
        const Ints factor = LoadSigned(w.data + offset + col * w.col_stride, w.col_stride, count, w.is_signed);
        sum += factor - zero_point;
        word = hn::Or(word, hn::ShiftLeftSame(hn::And(factor, SplatInt((1 << bits) - 1)), shift));
      }
      hn::Store(word, IntTag(), words);
    }
  }
  hn::Store(sum, IntTag(), sums + col);
  hn::Store(zero_point, IntTag(), zero_points + col);
}

void PackOnes(const IntegerLayout& layout, int32_t* to) {
  const int factors = FactorsPerWord();
  for (int64_t run = 0; run < layout.runs; ++run) {
    for (int64_t left = layout.run_length; left > 0; left -= factors, to += kLanes) {
      int32_t word = 0;
      for (int64_t i = 0; i < std::min<int64_t>(left, factors); ++i) word |= 1 << (i * 32 / factors);
      hn::Store(SplatInt(word), IntTag(), to);
    }
  }
}

}  // namespace

int64_t FactorSize() { return 4 / FactorsPerWord(); }

void CopyUnsigned(const uint8_t* from, bool is_signed, int64_t count, int64_t size, uint8_t* to) {
  const uint8_t flip = SignFlip(is_signed);
  const auto copy = [&]<class T>(T* elements) HWY_ATTR {
    const hn::ScalableTag<T> wide;
    const hn::Rebind<uint8_t, decltype(wide)> narrow;
    constexpr int64_t kCount = hn::MaxLanes(hn::ScalableTag<T>());
    if (count < kCount) {
      for (int64_t i = 0; i < count; ++i) elements[i] = from[i] ^ flip;
      return;
    }
    for (int64_t i = 0; i < count; i += kCount) {
      const int64_t at = std::min(i, count - kCount);  // The last vector overlaps the one before.
      const auto bytes = hn::Xor(hn::LoadU(narrow, from + at), hn::Set(narrow, flip));
      if constexpr (sizeof(T) == 1) {
        hn::StoreU(bytes, wide, elements + at);
      } else {
        hn::StoreU(hn::PromoteTo(wide, bytes), wide, elements + at);
      }
    }
  };
  return size == 1 ? copy(to) : copy(reinterpret_cast<uint16_t*>(to));
}

PackedIntegers PackIntegers(const IntegerLayout& layout, const IntegerWeights& weights, std::byte* to, int threads) {
  const int64_t cols = RoundUp(layout.cols, kLanes);
  const int64_t depth = DepthInWords(layout);
  auto* const sums = reinterpret_cast<int32_t*>(to);
  int32_t* const zero_points = sums + cols;
  int32_t* const words = zero_points + cols;
  int32_t* const ones = words + cols * depth;
  const int64_t grain = RoundUp(CeilDiv(kMinTaskElements, depth * FactorsPerWord() + 1), kPanelCols);
  ParallelForRanges(threads, layout.cols, grain, [&](int64_t begin, int64_t end) {
    for (int64_t col = begin; col < end; col += kLanes) PackColumns(layout, weights, col, words, sums, zero_points);
  });
  const PackedMatrix matrix = {reinterpret_cast<const std::byte*>(words), depth, layout.cols,
                               UsesVnni() ? DType::kInt8 : DType::kInt16, kLayout};
  if (std::count(zero_points, zero_points + layout.cols, 0) == layout.cols) return {layout, matrix, sums, {}, {}};
  PackOnes(layout, ones);
  return {layout, matrix, sums, zero_points, ones};
}

void MultiplyIntegers(const IntegerGemm& gemm, int threads) { RunGemm<IntegerMicrokernel>(gemm, threads); }

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(FactorSize);
HWY_EXPORT(CopyUnsigned);
HWY_EXPORT(PackIntegers);
HWY_EXPORT(MultiplyIntegers);

int64_t FactorSize() { return HWY_DYNAMIC_DISPATCH(FactorSize)(); }

void CopyUnsigned(const uint8_t* from, bool is_signed, int64_t count, int64_t size, uint8_t* to) {
  HWY_DYNAMIC_DISPATCH(CopyUnsigned)(from, is_signed, count, size, to);
}

// The sums, the zero points, the words, and a vector of ones beside them.
int64_t IntegerLayout::PackedBytes() const {
  constexpr int64_t kWidestVector = kAlignment / sizeof(int32_t);
  const int64_t depth = CheckedMul(runs, CeilDiv(run_length * FactorSize(), 4));
  return CheckedMul(CheckedMul(depth + 2, RoundUp(cols, kWidestVector) + kWidestVector), sizeof(int32_t));
}

PackedIntegers Pack(const IntegerLayout& layout, const IntegerWeights& weights, std::byte* to, int threads) {
  return HWY_DYNAMIC_DISPATCH(PackIntegers)(layout, weights, to, threads);
}

void Multiply(const IntegerGemm& gemm, int threads) { HWY_DYNAMIC_DISPATCH(MultiplyIntegers)(gemm, threads); }

}  // namespace caffe2_lite::simd
#endif
