// Puts the operands of integer_gemm.h into the form in which it reads them.
#include <algorithm>
#include <array>
#include <atomic>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/simd/integer_gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/integer_operands.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/dot-inl.h"
#include "operators/cpu/simd/gemm/driver-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

using enum IntegerForm;

// The elements to pack that take a microsecond or two, and so pay for another thread.
constexpr int64_t kMinTaskElements = 32 * 1024;

constexpr int FactorsPerWord(IntegerForm form) { return static_cast<int>(4 / FactorSize(form)); }
constexpr bool MaySaturate(IntegerForm form) { return form == kSumsOfTwo || form == kSumsOfFour; }
// A correction is scalar. With one for this many weights, the next form is as fast on Zen 3.
constexpr int64_t WeightsPerCorrection(IntegerForm form) { return form == kSumsOfFour ? 256 : 128; }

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

// What the positive and the negative weights of a 16-bit sum may still add up to, in each lane.
class Allowance {
 public:
  HWY_INLINE Allowance() : low_(SplatInt(-128)), high_(SplatInt(128)) {}

  // As much of a weight as fits the allowance and a byte.
  HWY_INLINE Ints Take(Ints weight) {
    const Ints taken = hn::Min(hn::Max(weight, low_), hn::Min(high_, SplatInt(127)));
    high_ -= hn::Max(taken, SplatInt(0));
    low_ -= hn::Min(taken, SplatInt(0));
    return taken;
  }

 private:
  Ints low_;
  Ints high_;
};

struct Packer {
  // Packs the vector of columns that begins at `col`, and writes their sums and zero points.
  template <IntegerForm kForm>
  void PackColumns(int64_t col, std::vector<Correction>* corrections) const {
    constexpr int kFactors = FactorsPerWord(kForm);
    constexpr int kBits = 32 / kFactors;
    const int64_t count = std::min<int64_t>(kLanes, layout.cols - col);
    const int64_t panel_col = col / kPanelCols * kPanelCols;
    const int64_t width = std::min<int64_t>(kPanelCols, RoundUp(layout.cols - panel_col, kLanes));
    int32_t* to = words + panel_col * depth + col - panel_col;

    const uint8_t zero = 0;
    const int64_t step = w.zero_points != nullptr && w.zero_point_varies ? 1 : 0;
    const Ints zero_point =
        LoadSigned(w.zero_points != nullptr ? w.zero_points + col * step : &zero, step, count, w.is_signed);
    Ints sum = SplatInt(0);
    for (int64_t run = 0; run < layout.runs; ++run) {
      Allowance halves[2];
      for (int64_t first = 0; first < layout.run_length; first += kFactors, to += width) {
        if (kForm == kSumsOfTwo || first % (2 * kFactors) == 0) halves[0] = halves[1] = Allowance();
        Ints word = SplatInt(0);
#pragma GCC unroll 4
        for (int i = 0; i < kFactors; ++i) {
          if (first + i >= layout.run_length) break;
          const int64_t row = run * layout.run_length + first + i;
          const int64_t offset = w.row_offsets != nullptr ? w.row_offsets[row] : row * layout.cols;
          Ints factor = LoadSigned(w.data + offset + col * w.col_stride, w.col_stride, count, w.is_signed);
          const Ints weight = factor - zero_point;
          sum += weight;
          if constexpr (MaySaturate(kForm)) {
            factor = halves[i / 2].Take(weight);
            if (!hn::AllTrue(IntTag(), factor == weight))
              Correct(weight - factor, run, first + i, col - panel_col, *corrections);
          }
          word = hn::Or(word, hn::ShiftLeftSame(hn::And(factor, SplatInt((1 << kBits) - 1)), i * kBits));
        }
        hn::Store(word, IntTag(), to);
      }
    }
    hn::Store(sum, IntTag(), sums + col);
    hn::Store(zero_point, IntTag(), zero_points + col);
  }

  static HWY_INLINE void Correct(Ints excess, int64_t run, int64_t index, int64_t col, std::vector<Correction>& list) {
    int32_t lanes[kLanes];
    hn::StoreU(excess, IntTag(), lanes);
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lanes[lane] == 0) continue;
      list.push_back({static_cast<uint32_t>(run), static_cast<uint32_t>(index), static_cast<uint16_t>(col + lane),
                      static_cast<int16_t>(lanes[lane])});
    }
  }

  const IntegerLayout& layout;
  const IntegerWeights& w;
  int64_t depth;  // In words.
  int32_t* sums;
  int32_t* zero_points;
  int32_t* words;
};

void PackOnes(const IntegerLayout& layout, int factors, int32_t* to) {
  for (int64_t run = 0; run < layout.runs; ++run) {
    for (int64_t left = layout.run_length; left > 0; left -= factors, to += kLanes) {
      int32_t word = 0;
      for (int64_t i = 0; i < std::min<int64_t>(left, factors); ++i) word |= 1 << (i * 32 / factors);
      hn::Store(SplatInt(word), IntTag(), to);
    }
  }
}

}  // namespace

std::span<const IntegerForm> FormsOfTarget() {
  static constexpr std::array kForms = {kDotBytes, kSumsOfFour, kSumsOfTwo, kInt16};
  if (!C2L_TARGET_HAS_AVX2) return std::span(kForms).last(1);
  return UsesDot() ? std::span(kForms).first(1) : std::span(kForms).last(3);
}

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

std::optional<PackedIntegers> PackIntegers(const IntegerLayout& layout, IntegerForm form, const IntegerWeights& weights,
                                           std::byte* to, int threads) {
  const int64_t rows = layout.runs * layout.run_length;
  if (MaySaturate(form) && rows > std::numeric_limits<uint32_t>::max()) return {};
  const int64_t cols = RoundUp(layout.cols, kLanes);
  const int64_t depth = layout.runs * CeilDiv(layout.run_length, FactorsPerWord(form));
  auto* const sums = reinterpret_cast<int32_t*>(to);
  const Packer packer = {layout, weights, depth, sums, sums + cols, sums + 2 * cols};
  const PackedMatrix matrix = {reinterpret_cast<const std::byte*>(packer.words), depth, layout.cols,
                               form == kInt16 ? DType::kInt16 : DType::kInt8, LayoutOf(32)};
  PackedIntegers packed = {layout, form, matrix, sums};
  CorrectionLists lists(MaySaturate(form) ? CeilDiv(layout.cols, kPanelCols) : 0);

  const auto pack =
      std::array{&Packer::PackColumns<kInt16>, &Packer::PackColumns<kDotBytes>, &Packer::PackColumns<kSumsOfTwo>,
                 &Packer::PackColumns<kSumsOfFour>}[static_cast<size_t>(form)];
  std::atomic<int64_t> affordable = rows * layout.cols / WeightsPerCorrection(form);
  const int64_t grain = RoundUp(CeilDiv(kMinTaskElements, rows + 1), kPanelCols);
  ParallelForRanges(threads, layout.cols, grain, [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end && affordable >= 0; panel += kPanelCols) {
      auto* const corrections = MaySaturate(form) ? &lists[panel / kPanelCols] : nullptr;
      for (int64_t col = panel; col < std::min(end, panel + kPanelCols); col += kLanes)
        (packer.*pack)(col, corrections);
      if (corrections != nullptr) affordable -= std::ssize(*corrections);
    }
  });
  if (affordable < 0) return {};

  if (MaySaturate(form)) {
    packed.origins = packer.zero_points;
    packed.corrections = std::make_shared<const CorrectionLists>(std::move(lists));
  } else if (std::count(packer.zero_points, packer.zero_points + layout.cols, 0) < layout.cols) {
    int32_t* const ones = packer.words + cols * depth;
    PackOnes(layout, FactorsPerWord(form), ones);
    packed.zero_points = packer.zero_points;
    packed.ones = ones;
  }
  return packed;
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(FormsOfTarget);
HWY_EXPORT(CopyUnsigned);
HWY_EXPORT(PackIntegers);

std::span<const IntegerForm> IntegerForms() { return HWY_DYNAMIC_DISPATCH(FormsOfTarget)(); }

void CopyUnsigned(const uint8_t* from, bool is_signed, int64_t count, int64_t size, uint8_t* to) {
  HWY_DYNAMIC_DISPATCH(CopyUnsigned)(from, is_signed, count, size, to);
}

// The sums, the zero points, the words, and a vector of ones beside them.
int64_t IntegerLayout::PackedBytes(IntegerForm form) const {
  constexpr int64_t kWidestVector = kAlignment / sizeof(int32_t);
  const int64_t depth = CheckedMul(runs, CeilDiv(run_length * FactorSize(form), 4));
  return CheckedMul(CheckedMul(depth + 2, RoundUp(cols, kWidestVector) + kWidestVector), sizeof(int32_t));
}

std::optional<PackedIntegers> Pack(const IntegerLayout& layout, IntegerForm form, const IntegerWeights& weights,
                                   std::byte* to, int threads) {
  return HWY_DYNAMIC_DISPATCH(PackIntegers)(layout, form, weights, to, threads);
}

}  // namespace caffe2_lite::simd
#endif
