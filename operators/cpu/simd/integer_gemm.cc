#include "operators/cpu/simd/integer_gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/threads/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/integer_gemm.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/integer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// No Highway target stands for VNNI alone: AVX3_DL would leave out Cascade Lake and the processors that have it with
// AVX2. So the x86 targets have a second set of tiles, with the instruction in assembly.
#if HWY_TARGET == HWY_AVX2
bool HasVnni() { return __builtin_cpu_supports("avxvnni"); }
#elif HWY_TARGET <= HWY_AVX3
bool HasVnni() { return __builtin_cpu_supports("avx512vnni"); }
#else
bool HasVnni() { return false; }
#endif
constexpr bool kMayHaveVnni = HWY_TARGET <= HWY_AVX2;

template <bool kVnni>
HWY_INLINE Ints AddWordProducts(Ints sums, Ints a, Ints b) {
  if constexpr (!kVnni) return AddPairProducts(sums, a, b);
#if HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
#elif HWY_TARGET <= HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
#endif
  return sums;
}

bool UsesVnni() { return HasVnni() && !vnni_is_off_for_tests; }
int FactorsPerWord() { return UsesVnni() ? 4 : 2; }

// The register tile, as for floats.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_TARGET == HWY_AVX2 || kLanes == 1 ? 2 : 4;
constexpr int kPanelCols = kTileVectors * kLanes;
constexpr int kCacheLine = 64;
static_assert(kPanelCols <= SumBlock::kStride && SumBlock::kMaxRows % kTileRows == 0);

// A block of a's rows, and their results, stay in the L2 cache while the panels pass. Blocks that fit L1 made the QDQ
// resnet50 no faster, and the quantised MiniLM 3% slower.
constexpr int64_t kBlockBytes = 256 * 1024;
constexpr int64_t kMinBlockRows = 9 * SumBlock::kMaxRows;
constexpr int64_t kMaxBlockRows = 32 * SumBlock::kMaxRows;
// The multiply-adds, and the elements to pack, that take a microsecond or two, and so pay for another thread.
constexpr int64_t kMinTaskWork = 512 * 1024;
constexpr int64_t kMinTaskElements = 32 * 1024;
// Spare tasks let a thread take over from a slower one. On two threads they gain the QDQ resnet50 up to 3%.
constexpr int64_t kTasksPerWorker = 8;
constexpr int64_t kMinTaskRows = 2 * SumBlock::kMaxRows;

int64_t RunWords(const IntegerLayout& layout) { return CeilDiv(layout.run_length, FactorsPerWord()); }
int64_t DepthInWords(const IntegerLayout& layout) { return layout.runs * RunWords(layout); }
int64_t PanelVectors(const IntegerLayout& layout, int64_t col) {
  return std::min<int64_t>(kTileVectors, CeilDiv(layout.cols - col, kLanes));
}

// Passes over one panel.
struct Pass {
  std::span<const int64_t> runs;
  int64_t run_bytes;
  const int32_t* b;
  const char* prefetch;  // The part of b that is needed next, and the bytes by which to advance for each row of b.
  int64_t prefetch_step;
};

template <bool kVnni, int kRows, int kVectors>
HWY_FLATTEN void MultiplyTile(const ByteRows& a, int64_t row, Pass& pass, int32_t* to) {
  const uint8_t* rows[kRows];
  Ints sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
    rows[i] = a.Row(row + i);
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) sums[i][j] = SplatInt(0);
  }

  const int32_t* b = pass.b;
  const char* prefetch = pass.prefetch;
  const int64_t prefetch_step = pass.prefetch_step;
  for (const int64_t run : pass.runs) {
    for (int64_t k = run, end = run + pass.run_bytes; k != end; k += 4, b += kVectors * kLanes) {
      __builtin_prefetch(prefetch, 0, 2);
      prefetch += prefetch_step;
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
  pass.prefetch = prefetch;

#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) hn::Store(sums[i][j], IntTag(), to + i * SumBlock::kStride + j * kLanes);
  }
}

template <bool kVnni, int... kIndices>
constexpr auto TileKernels(std::integer_sequence<int, kIndices...> /*indices*/) {
  return std::array{&MultiplyTile<kVnni, kIndices / kTileVectors + 1, kIndices % kTileVectors + 1>...};
}
constexpr auto kTileIndices = std::make_integer_sequence<int, kTileRows * kTileVectors>();
constexpr std::array kTileKernels = {TileKernels<false>(kTileIndices), TileKernels<kMayHaveVnni>(kTileIndices)};

struct Sums {
  alignas(kAlignment) int32_t data[SumBlock::kMaxRows * SumBlock::kStride];
};

// Fills `sums` for as many rows at a time as it holds, and calls `use(first, last)`. The tiles are of nearly equal
// height, since a last one of a row or two would leave the multipliers idle.
HWY_INLINE void MultiplyRows(const ByteRows& a, int64_t begin, int64_t end, Pass pass, int64_t vectors, Sums& sums,
                             const auto& use) {
  const auto& kernels = kTileKernels[UsesVnni() ? 1 : 0];
  const int64_t tiles = CeilDiv(end - begin, kTileRows);
  const int64_t short_rows = (end - begin) / tiles;
  const int64_t tall_tiles = (end - begin) % tiles;
  for (int64_t index = 0, first = begin, row = begin; index < tiles; ++index) {
    const int64_t rows = short_rows + (index < tall_tiles ? 1 : 0);
    kernels[(rows - 1) * kTileVectors + vectors - 1](a, row, pass, sums.data + (row - first) * SumBlock::kStride);
    row += rows;
    if (row == end || row - first + kTileRows > SumBlock::kMaxRows) use(std::exchange(first, row), row);
  }
}

void SubtractOuterProduct(const int32_t* left, int64_t rows, const int32_t* right, int64_t vectors, Sums& sums) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < vectors * kLanes; j += kLanes) {
      int32_t* const at = sums.data + i * SumBlock::kStride + j;
      hn::Store(hn::Load(IntTag(), at) - SplatInt(left[i]) * hn::Load(IntTag(), right + j), IntTag(), at);
    }
  }
}

// Up to kMaxBlockRows rows times some panels.
void MultiplyBlock(const IntegerGemm& gemm, int64_t begin, int64_t end, int64_t first_panel, int64_t last_panel) {
  const PackedIntegers& b = gemm.b;
  const int64_t run_bytes = RunWords(b.layout) * 4;
  const int64_t depth = DepthInWords(b.layout);
  Sums sums;
  int32_t row_sums[kMaxBlockRows];
  if (b.zero_points != nullptr) {
    const Pass pass = {gemm.a.runs, run_bytes, b.ones, reinterpret_cast<const char*>(b.ones), 0};
    MultiplyRows(gemm.a, begin, end, pass, 1, sums, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) row_sums[i - begin] = sums.data[(i - first) * SumBlock::kStride];
    });
  }

  // The tiles share the fetching of the next panel. Without it the quantised MiniLM takes 25% longer on 16 tokens.
  const int64_t tiles = CeilDiv(end - begin, kTileRows);
  const int64_t prefetch_step = std::min<int64_t>(kCacheLine, CeilDiv(int64_t{kPanelCols} * 4, tiles));
  for (int64_t col = first_panel * kPanelCols; col < last_panel * kPanelCols; col += kPanelCols) {
    const int64_t cols = std::min<int64_t>(kPanelCols, b.layout.cols - col);
    const int64_t vectors = PanelVectors(b.layout, col);
    const int32_t* const panel = b.words + col * depth;
    const char* const next = reinterpret_cast<const char*>(panel + vectors * kLanes * depth);
    MultiplyRows(gemm.a, begin, end, {gemm.a.runs, run_bytes, panel, next, prefetch_step}, vectors, sums,
                 [&](int64_t first, int64_t last) HWY_ATTR {
                   if (b.zero_points != nullptr) {
                     SubtractOuterProduct(row_sums + (first - begin), last - first, b.zero_points + col, vectors, sums);
                   }
                   simd::Finish(gemm.epilogue,
                                {sums.data, b.column_sums + col, first, gemm.col + col, last - first, cols});
                 });
  }
}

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
  const int64_t width = PanelVectors(layout, panel_col) * kLanes;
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

IntegerPanels CurrentIntegerPanels() { return {kPanelCols, kLanes, FactorsPerWord()}; }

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
  if (std::count(zero_points, zero_points + layout.cols, 0) == layout.cols) return {layout, words, sums, {}, {}};
  PackOnes(layout, ones);
  return {layout, words, sums, zero_points, ones};
}

void MultiplyIntegers(const IntegerGemm& gemm, int threads) {
  const int64_t rows = gemm.end - gemm.begin;
  const int64_t cols = gemm.b.layout.cols;
  const int64_t panels = CeilDiv(cols, kPanelCols);
  if (rows == 0 || panels == 0) return;
  const int64_t row_bytes = DepthInWords(gemm.b.layout) * 4;
  const double work = static_cast<double>(rows) * static_cast<double>(row_bytes * cols);
  const auto workers = static_cast<int64_t>(std::clamp<double>(work / kMinTaskWork, 1, threads));

  // Threads share out whichever operand is larger, so that each reads only its part of it.
  const int64_t block_rows =
      std::clamp(kBlockBytes / (row_bytes + cols * gemm.epilogue.element_size()), kMinBlockRows, kMaxBlockRows);
  const int64_t row_tiles = CeilDiv(rows, kTileRows);
  int64_t row_blocks = CeilDiv(row_tiles, block_rows / kTileRows);
  int64_t col_blocks = 1;
  if (workers > 1) {
    // Each task sums its rows again if there are zero points.
    if (rows < cols && panels >= workers) col_blocks = gemm.b.zero_points != nullptr ? workers : panels;
    const int64_t wanted = std::min(CeilDiv(kTasksPerWorker * workers, col_blocks), rows / kMinTaskRows);
    row_blocks = std::max(row_blocks, wanted);
    if (col_blocks == 1) row_blocks = std::min(row_tiles, RoundUp(row_blocks, workers));
  }

  ParallelFor(static_cast<int>(workers), row_blocks * col_blocks, [&](int64_t task, int) {
    const auto row_at = [&](int64_t block) {
      return gemm.begin + std::min(rows, row_tiles * block / row_blocks * kTileRows);
    };
    const int64_t row_block = task % row_blocks;
    const int64_t col_block = task / row_blocks;
    MultiplyBlock(gemm, row_at(row_block), row_at(row_block + 1), panels * col_block / col_blocks,
                  panels * (col_block + 1) / col_blocks);
  });
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

bool vnni_is_off_for_tests = false;

HWY_EXPORT(CurrentIntegerPanels);
HWY_EXPORT(FactorSize);
HWY_EXPORT(CopyUnsigned);
HWY_EXPORT(PackIntegers);
HWY_EXPORT(MultiplyIntegers);

IntegerPanels CurrentIntegerPanels() { return HWY_DYNAMIC_DISPATCH(CurrentIntegerPanels)(); }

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
