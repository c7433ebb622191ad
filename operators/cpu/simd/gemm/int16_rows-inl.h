// The left operand of the int16 GEMM: a block of rows, rounded to match an Int16Form.
#if defined(C2L_SIMD_GEMM_INT16_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef C2L_SIMD_GEMM_INT16_ROWS_INL_H
#undef C2L_SIMD_GEMM_INT16_ROWS_INL_H
#else
#define C2L_SIMD_GEMM_INT16_ROWS_INL_H
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>

#include "caffe2_lite/memory/memory.h"
#include "operators/cpu/simd/gemm.h"
#include "operators/cpu/simd/int16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {

// Each element is multiplied by the scale of its row of b, and then each segment of each row is rounded under a scale
// of its own. So no row has any effect on another. A thread may have one of these at a time.
class Int16Rows {
 public:
  // What a thread keeps for them. A larger block is allocated when it comes.
  static constexpr int64_t kKeptBytes = 1024 * 1024;

  static HWY_INLINE int64_t RowBytes(const Int16Form& b) { return b.segments * (StrideFor(b) + 1) * kWordBytes + 1; }

  // Rows [begin, end) of `a`.
  Int16Rows(const LeftMatrix& a, const PackedMatrix& b, int64_t begin, int64_t end)
      : a_(a), b_(b), begin_(begin), rows_(end - begin), stride_(StrideFor(b.int16)) {
    thread_local const std::shared_ptr<void> kept = AllocateUncounted(kKeptBytes);
    const int64_t bytes = CheckedMul(rows_, RowBytes(b.int16));
    if (bytes > kKeptBytes) large_ = AllocateHost(bytes);
    words_ = static_cast<int32_t*>(large_ != nullptr ? large_.get() : kept.get());
    scales_ = reinterpret_cast<float*>(words_ + b.int16.segments * rows_ * stride_);
    is_refused_ = reinterpret_cast<bool*>(scales_ + b.int16.segments * rows_);
    std::fill_n(is_refused_, rows_, false);

    const int64_t group = std::min(kGroupRows, kGroupFloats / GatheredFloats());
    for (int64_t row = begin; row < end; row += group) {
      for (int64_t segment = 0; segment < b.int16.segments; ++segment)
        RoundGroup(segment, row, std::min(group, end - row));
    }
  }

  // Those of the next rows follow: the words at a distance of stride(), and the scales directly.
  HWY_INLINE int32_t* Words(int64_t segment, int64_t row) const { return words_ + IndexOf(segment, row) * stride_; }
  HWY_INLINE float* Scales(int64_t segment, int64_t row) const { return scales_ + IndexOf(segment, row); }
  HWY_INLINE int64_t stride() const { return stride_; }

  // A row has no words if its norm is not finite, or is too small to be trusted.
  HWY_INLINE bool IsRefused(int64_t row) const { return is_refused_[row - begin_]; }
  // The first row after this one that differs from it in that, or the block's end.
  HWY_INLINE int64_t StretchEnd(int64_t row) const {
    if (!has_refused_) return begin_ + rows_;
    return begin_ + (std::find(is_refused_ + (row - begin_), is_refused_ + rows_, !IsRefused(row)) - is_refused_);
  }

 private:
  static constexpr int64_t kWordBytes = sizeof(int32_t);
  // A few rows go through each step together, in the L1 cache, so that the latencies of their norms overlap.
  static constexpr int64_t kGroupRows = 16;
  static constexpr int64_t kGroupFloats = 3 * (kMaxSegment + 2 * kLanes);

  static HWY_INLINE int64_t StrideFor(const Int16Form& b) { return RoundUp(b.segment_words, kLanes); }
  HWY_INLINE int64_t IndexOf(int64_t segment, int64_t row) const { return segment * rows_ + row - begin_; }
  // Gathering writes whole vectors, and so may run over.
  HWY_INLINE int64_t GatheredFloats() const { return 2 * (stride_ + kLanes); }

  // The elements of a row that make a segment.
  struct Segment {
    int64_t length;
    const float* row_scales;
    const int64_t* run;  // The first, of which it skips so many.
    int64_t skipped;
    int64_t run_length;
  };

  // Copies the scaled elements together, and returns the sum of their squares.
  static HWY_INLINE float Gather(const float* row, Segment segment, float* HWY_RESTRICT to) {
    constexpr int kChains = 4;
    Vec squares[kChains] = {Splat(0), Splat(0), Splat(0), Splat(0)};
    for (int64_t done = 0; done < segment.length; ++segment.run, segment.skipped = 0) {
      const float* const from = row + *segment.run + segment.skipped;
      const float* const scales = segment.row_scales + done;
      const int64_t count = std::min(segment.length - done, segment.run_length - segment.skipped);
      const auto copy = [&](int64_t k, auto lanes, Vec& sum) HWY_ATTR {
        const Vec v = lanes.Load(from + k) * Whole::Load(scales + k);
        Whole::Store(v, to + done + k);
        sum = hn::MulAdd(v, v, sum);
      };
      int64_t k = 0;
      for (; k + kChains * kLanes <= count; k += kChains * kLanes) {
#pragma GCC unroll 4
        for (int i = 0; i < kChains; ++i) copy(k + i * kLanes, Whole(), squares[i]);
      }
      for (; k + kLanes <= count; k += kLanes) copy(k, Whole(), squares[0]);
      if (k < count) copy(k, Part{count - k}, squares[1]);
      done += count;
    }
    return Sum((squares[0] + squares[1]) + (squares[2] + squares[3]));
  }

  static HWY_INLINE bool AreZeros(const float* values, int64_t count) {
    Vec bits = Splat(0);
    for (int64_t k = 0; k < count; k += kLanes) bits = hn::Or(bits, Whole::Load(values + k));
    return hn::AllTrue(Tag(), bits == Splat(0));
  }

  HWY_FLATTEN void RoundGroup(int64_t index, int64_t first, int64_t rows) {
    const int64_t words = b_.int16.segment_words;
    const int64_t start = index * 2 * words;
    const int64_t run_length = b_.rows / std::ssize(a_.runs);
    const Segment segment = {std::min(2 * words, b_.rows - start), b_.int16.row_scales + start,
                             a_.runs.data() + start / run_length, start % run_length, run_length};
    const int64_t stride = stride_;
    const int64_t floats = GatheredFloats();
    alignas(kAlignment) float gathered[kGroupFloats];
    alignas(kAlignment) float squares[kGroupRows] = {};
    for (int64_t i = 0; i < rows; ++i) {
      float* const values = gathered + i * floats;
      squares[i] = Gather(a_.Row(first + i), segment, values);
      for (int64_t k = segment.length; k < words + stride; k += kLanes) Whole::Store(Splat(0), values + k);
    }
    for (int64_t i = 0; i < rows; ++i) {
      if (HWY_LIKELY(squares[i] >= kLeastSquares && squares[i] <= std::numeric_limits<float>::max())) continue;
      if (AreZeros(gathered + i * floats, segment.length)) continue;
      has_refused_ = is_refused_[first + i - begin_] = true;
    }

    alignas(kAlignment) float factors[kGroupRows];
    float* const scales = Scales(index, first);
    for (int64_t i = 0; i < rows; i += kLanes) {
      const Vec norm = hn::Sqrt(AtLeast(Whole::Load(squares + i), Splat(kLeastSquares)));
      Whole::Store(Splat(kNarrowNorm) / norm, factors + i);
      Whole::Store(norm * Splat(1 / kNarrowNorm), squares + i);
    }
    int32_t* to = Words(index, first);
    for (int64_t i = 0; i < rows; ++i, to += stride) {
      const float* const values = gathered + i * floats;
      const Vec factor = Splat(factors[i]);
      scales[i] = squares[i];
#pragma GCC unroll 2
      for (int64_t k = 0; k < stride; k += kLanes)
        StoreInts(Whole(), RoundToWords(Whole::Load(values + k), Whole::Load(values + words + k), factor), to + k);
    }
  }

  const LeftMatrix& a_;
  const PackedMatrix& b_;
  int64_t begin_;
  int64_t rows_;
  int64_t stride_;
  std::shared_ptr<void> large_;
  int32_t* words_;  // [segment, row, word]
  float* scales_;   // [segment, row]
  bool* is_refused_;
  bool has_refused_ = false;
};

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
