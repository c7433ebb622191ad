// Rounds packed weights to their Int16Form.
//
// Fixed point would lose an input whose values are small beside the others', however large its weights. So the rows are
// equalised first: each is divided by the size of its weights, and the GEMM multiplies that input by it. An input's
// share of the range is then its share of the result, and the error does not depend on the units in which it comes.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <vector>

#include "caffe2_lite/memory/packed_memory.h"
#include "operators/cpu/simd/gemm/formats.h"
#include "operators/cpu/simd/packed_matrix.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/gemm/int16_weights.cc"
#include <hwy/foreach_target.h>

#include "caffe2_lite/base/half-inl.h"
#include "operators/cpu/simd/gemm/driver-inl.h"
#include "operators/cpu/simd/int16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// The row scales are within this factor of the largest, so that their reciprocals are finite.
constexpr float kLeastRowScale = 0x1p-120F;
// The weights of a column that is fainter than this are taken as zeros. Unless all are zeros, a matrix stays exact
// if its strongest is near that, or near overflow.
constexpr float kLeastWeight = 1e-30F;
constexpr float kWidestRange = 1e15F;

// A column's result carries the rounding error of all the inputs, even those that it hardly reads. So a mel filter's
// would have that of the loudest frequency, and one diagonal block's that of the other's inputs. At most these shares
// of its weights may be so far under their root mean square.
struct Faintness {
  float weight;
  float max_share;
};
constexpr Faintness kFaintnesses[] = {{0x1p-5F, 0.75F}, {0x1p-12F, 0.3F}};
// Nor may equalising raise a column's error by more than this factor if the inputs are in fact of one size. It does
// where a few outliers make the scale of a row.
constexpr float kMaxErrorGrowth = 8;
// Training leaves some columns dead, this far under the others, and it does not matter how those are rounded.
constexpr float kDead = 1e-5F;

// kLanes neighbouring columns of packed floats.
class Strip {
 public:
  HWY_INLINE Strip(const PackedMatrix& b, int64_t col) : element_(b.element), column_(b.Column(col)) {}

  HWY_INLINE Vec operator[](int64_t row) const {
    const std::byte* const from = column_.data + row * column_.stride;
    if (element_ == DType::kFloat32) return Whole::Load(reinterpret_cast<const float*>(from));
    const auto* const halves = reinterpret_cast<const uint16_t*>(from);
    return element_ == DType::kFloat16 ? caffe2_lite::HWY_NAMESPACE::LoadFloat16(halves)
                                       : caffe2_lite::HWY_NAMESPACE::LoadBFloat16(halves);
  }

 private:
  DType element_;
  PackedColumn column_;
};

HWY_INLINE Vec Reciprocal(Vec size) { return hn::IfThenElseZero(size >= Splat(kLeastWeight), Splat(1) / size); }

// The sizes of the rows: sums of magnitudes, in which each weight counts relative to its column's sum.
class Balance {
 public:
  explicit Balance(const PackedMatrix& b)
      : b_(b), rows_(b.rows), inverses_(b.rows), cols_(RoundUp(b.cols, kLanes)), sums_(b.rows * kLanes) {
    is_usable_ = MeasureRows([](const Strip& /*strip*/, int64_t /*col*/) HWY_ATTR { return Splat(1); }) &&
                 MeasureRows([this](const Strip& strip, int64_t col) HWY_ATTR { return MeasureColumns(strip, col); });
    const float strongest = std::ranges::max(cols_);
    is_usable_ = is_usable_ && (strongest == 0 || strongest >= 1 / kWidestRange) && strongest <= kWidestRange;
    dead_ = kDead * std::accumulate(cols_.begin(), cols_.end(), 0.0F) / static_cast<float>(b.cols);
  }

  bool is_usable() const { return is_usable_; }
  const std::vector<float>& rows() const { return rows_; }
  const float* inverses() const { return inverses_.data(); }
  HWY_INLINE hn::Mask<Tag> AreAlive(int64_t col) const { return Whole::Load(&cols_[col]) > Splat(dead_); }

 private:
  // Returns the weights with which they count in the rows.
  HWY_INLINE Vec MeasureColumns(const Strip& strip, int64_t col) {
    Vec sum = Splat(0);
    Vec largest = Splat(0);
    for (int64_t k = 0; k < b_.rows; ++k) {
      const Vec size = hn::Abs(strip[k]);
      sum = hn::MulAdd(size, Splat(inverses_[k]), sum);
      // A weight in a dead row does not bring a column to life.
      largest = hn::Max(largest, size * Splat(std::min(inverses_[k], 1 / kDead)));
    }
    Whole::Store(largest, &cols_[col]);
    return Reciprocal(sum);
  }

  // Returns false if the sizes are not finite.
  template <class Weigh>
  HWY_INLINE bool MeasureRows(const Weigh& weigh) {
    std::ranges::fill(sums_, 0);
    for (int64_t col = 0; col < b_.cols; col += kLanes) {
      const Strip strip(b_, col);
      const Vec weights = weigh(strip, col);
      float* sum = sums_.data();
      for (int64_t k = 0, rows = b_.rows; k < rows; ++k, sum += kLanes)
        Whole::Store(hn::MulAdd(hn::Abs(strip[k]), weights, Whole::Load(sum)), sum);
    }
    for (int64_t k = 0; k < b_.rows; ++k) rows_[k] = Sum(Whole::Load(&sums_[k * kLanes]));
    const float largest = std::ranges::max(rows_);
    if (!std::ranges::all_of(rows_, [](float size) { return std::isfinite(size); })) return false;
    for (int64_t k = 0; k < b_.rows; ++k) {
      rows_[k] = rows_[k] > 0 ? std::max(rows_[k] / largest, kLeastRowScale) : 0;
      inverses_[k] = rows_[k] > 0 ? 1 / rows_[k] : 0;
    }
    return true;
  }

  const PackedMatrix& b_;
  std::vector<float> rows_;  // Relative to the largest.
  std::vector<float> inverses_;
  std::vector<float> cols_;  // The largest weight of each.
  std::vector<float> sums_;
  float dead_;
  bool is_usable_;
};

// In each lane, how many of the vectors have at least this magnitude.
HWY_INLINE Vec CountFrom(Vec least, const float* vectors, int64_t count) {
  Ints found = SplatInt(0);
  for (int64_t k = 0; k < count; ++k)
    found -= hn::BitCast(IntTag(), hn::VecFromMask(Tag(), hn::Abs(Whole::Load(vectors + k * kLanes)) >= least));
  return hn::ConvertTo(Tag(), found);
}

// Rounds one segment of a strip into `words`, whose rows are `stride` apart. Returns which columns lose too much.
HWY_INLINE hn::Mask<Tag> RoundSegment(const Strip& strip, const Balance& balance, int64_t first, int64_t length,
                                      int64_t count, float limit, int32_t* words, int64_t stride, float* scales) {
  alignas(kAlignment) float values[kMaxSegment * kLanes];
  const float* const sizes = balance.rows().data() + first;
  const float* const inverses = balance.inverses() + first;
  Vec largest = Splat(0);
  int64_t used = 0;  // The rows that are not all zeros.
  for (int64_t k = 0; k < 2 * count; ++k) {
    const Vec v = k < length ? strip[first + k] * Splat(inverses[k]) : Splat(0);
    Whole::Store(v, values + k * kLanes);
    largest = hn::Max(largest, hn::Abs(v));
    used += k < length && sizes[k] > 0 ? 1 : 0;
  }
  const Vec unit = Reciprocal(largest);
  Vec squares = Splat(0);
  Vec own_squares = Splat(0);  // Of the weights as they were.
  float size_squares = 0;
  for (int64_t k = 0; k < length; ++k) {
    const Vec v = Whole::Load(values + k * kLanes) * unit;
    squares = hn::MulAdd(v, v, squares);
    own_squares = hn::MulAdd(v * v, Splat(sizes[k] * sizes[k]), own_squares);
    size_squares += sizes[k] * sizes[k];
  }

  const Vec top = hn::Min(Splat(limit), Splat(kWideNorm) / hn::Sqrt(hn::Max(squares, Splat(1))));
  const Vec factor = unit * top;
  Whole::Store(largest / top, scales);
  for (int64_t k = 0; k < count; ++k) {
    const Ints pairs =
        RoundToWords(Whole::Load(values + k * kLanes), Whole::Load(values + (count + k) * kLanes), factor);
    StoreInts(Whole(), pairs, words + k * stride);
  }

  const auto rows = static_cast<float>(used);
  auto are_lossy = squares * Splat(size_squares) > own_squares * Splat(rows * kMaxErrorGrowth * kMaxErrorGrowth);
  const Vec typical = largest * hn::Sqrt(squares / Splat(static_cast<float>(length)));
  for (const auto [weight, max_share] : kFaintnesses)
    are_lossy = hn::Or(are_lossy, CountFrom(typical * Splat(weight), values, length) < Splat((1 - max_share) * rows));
  return are_lossy;
}

// Finding a row's cross takes as long as multiplying it by a few columns, and crossing gains a fourteenth. In shorter
// segments kMaxCrossed would cost accuracy.
bool CrossingPays(int64_t words, int64_t cols) {
  return HWY_TARGET == HWY_AVX2 && words >= 128 && words % kLanes == 0 && cols >= 128;
}

HWY_INLINE Ints CrossesOf(const int32_t* words, int64_t count, int64_t stride) {
  Ints sums = SplatInt(0);
  for (int64_t k = 0; k < count; k += 2)
    sums = AddPairProducts(sums, LoadInts(Whole(), words + k * stride), LoadInts(Whole(), words + (k + 1) * stride));
  return sums;
}

}  // namespace

// Gives null, and leaves `form` alone, if the weights do not suit.
std::shared_ptr<void> RoundWeights(const PackedMatrix& b, int64_t max_segment, int threads, Int16Form& form) {
  if (!kMultipliesInt16) return nullptr;
  const Balance balance(b);
  if (!balance.is_usable()) return nullptr;

  const int64_t segments = CeilDiv(b.rows, max_segment);
  // Several segments are whole vectors of words, which costs the last a few zeros.
  const int64_t count = std::min(max_segment / 2, RoundUp(CeilDiv(b.rows, 2 * segments), segments > 1 ? kLanes : 1));
  const int64_t cols = RoundUp(b.cols, kLanes);
  const int64_t row_scale_count = b.rows + kLanes;  // They are read in whole vectors.
  std::shared_ptr<void> memory = AllocatePacked((segments * (count + 2) * cols + row_scale_count) * sizeof(float));
  auto* const words = static_cast<int32_t*>(memory.get());
  auto* const col_scales = reinterpret_cast<float*>(words + segments * count * cols);
  auto* const crosses = reinterpret_cast<int32_t*>(col_scales + segments * cols);
  auto* const row_scales = reinterpret_cast<float*>(crosses + segments * cols);
  const bool is_crossed = CrossingPays(count, cols);
  std::fill(std::ranges::copy(balance.rows(), row_scales).out, row_scales + row_scale_count, 0);

  std::atomic<bool> is_lossy = false;
  const int64_t grain = CeilDiv(kMinTaskWork, b.rows * kPanelCols) * kPanelCols;
  ParallelForRanges(threads, b.cols, grain, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t col = begin; col < end; col += kLanes) {
      const int64_t panel = col / kPanelCols * kPanelCols;
      const int64_t stride = std::min<int64_t>(kPanelCols, cols - panel);
      int32_t* to = words + panel * segments * count + (col - panel);
      for (int64_t segment = 0, first = 0; segment < segments; ++segment, first += 2 * count, to += count * stride) {
        const auto are_lossy =
            RoundSegment(Strip(b, col), balance, first, std::min(2 * count, b.rows - first), count,
                         is_crossed ? kMaxCrossed : kNarrowNorm, to, stride, col_scales + segment * cols + col);
        if (is_crossed) StoreInts(Whole(), CrossesOf(to, count, stride), crosses + segment * cols + col);
        if (!hn::AllFalse(Tag(), hn::And(are_lossy, balance.AreAlive(col)))) is_lossy = true;
      }
    }
  });
  if (is_lossy) return nullptr;
  form = {reinterpret_cast<const std::byte*>(words),
          row_scales,
          col_scales,
          is_crossed ? crosses : nullptr,
          cols,
          segments,
          count};
  return memory;
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {
namespace {

// Each element of a row must be rounded, and each sum scaled. On a Zen 3 that leaves a gain of a tenth at 48 by 48, and
// none at 64 by 32.
bool Int16Pays(int64_t rows, int64_t cols) { return std::min(rows, cols) >= 32 && rows * cols >= 26 * (rows + cols); }

}  // namespace

HWY_EXPORT(RoundWeights);

std::shared_ptr<void> RoundWeights(const PackedMatrix& b, int64_t max_segment, int threads, Int16Form& form) {
  return HWY_DYNAMIC_DISPATCH(RoundWeights)(b, max_segment, threads, form);
}

PackedMatrices PackedMatrices::WithInt16(int threads) const {
  if (first_.scaling.scales.data != nullptr || !Int16Pays(first_.rows, first_.cols)) return *this;
  auto forms = std::make_shared<std::vector<Int16Matrix>>(count_);
  ParallelFor(threads, count_, [&](int64_t i, int) {
    Int16Matrix& to = (*forms)[i];
    to.memory = RoundWeights((*this)[i], kMaxSegment, count_ > 1 ? 1 : threads, to.form);
  });
  PackedMatrices both = *this;
  both.int16_ = std::move(forms);
  return both;
}

}  // namespace caffe2_lite::simd
#endif
