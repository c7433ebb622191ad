#include "operators/quantized/integer_product.h"

#include <algorithm>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/work_meter.h"
#include "operators/cpu/simd/integer_gemm.h"

namespace caffe2_lite {
namespace {

// The multiply-adds that pay for another thread.
constexpr double kMinParallelWork = 1 << 19;
// The plain product takes this many columns at a time, in loops whose known length lets the compiler vectorise them.
constexpr int64_t kStrip = 32;

// As an unsigned byte.
int ZeroPointOf(const ByteMatrix& matrix, int64_t line) {
  const uint8_t stored = matrix.zero_points != nullptr ? matrix.zero_points[matrix.zero_point_varies ? line : 0] : 0;
  return stored ^ SignFlip(matrix.is_signed);
}

int16_t Centered(const ByteMatrix& matrix, int64_t position, int64_t line) {
  return static_cast<int16_t>((matrix.data[position] ^ SignFlip(matrix.is_signed)) - ZeroPointOf(matrix, line));
}

void MultiplyPlainly(const IntegerProduct& p, const ByteMatrix& a, const ByteMatrix& b, int32_t* c, int16_t* strip) {
  WorkMeter meter;
  for (int64_t col = 0; col < p.n; col += kStrip) {
    const int64_t cols = std::min(kStrip, p.n - col);
    std::fill_n(strip, p.k * kStrip, 0);
    for (int64_t k = 0; k < p.k; ++k) {
      for (int64_t j = 0; j < cols; ++j) strip[k * kStrip + j] = Centered(b, k * p.n + col + j, col + j);
    }
    for (int64_t i = 0; i < p.m; ++i) {
      meter.Add(p.k);
      uint32_t sums[kStrip] = {};
      for (int64_t k = 0; k < p.k; ++k) {
        const int16_t factor = Centered(a, i * p.k + k, i);
        for (int64_t j = 0; j < kStrip; ++j) sums[j] += factor * strip[k * kStrip + j];
      }
      std::copy_n(sums, cols, c + i * p.n + col);
    }
  }
}

void MultiplyPacked(const IntegerProduct& p, const ByteMatrix& a, const ByteMatrix& b, int32_t* c, std::byte* scratch,
                    int threads) {
  const simd::IntegerLayout layout = {1, p.k, p.n};
  const simd::IntegerForm form = simd::IntegerForms().back();
  const simd::PackedIntegers packed =
      simd::Pack(layout, form, {b.data, b.is_signed, b.zero_points, b.zero_point_varies}, scratch, threads).value();
  auto* const factors = reinterpret_cast<uint8_t*>(scratch + layout.PackedBytes(form));
  simd::CopyUnsigned(a.data, a.is_signed, p.m * p.k, FactorSize(form), factors);
  const simd::IntegerEpilogue epilogue = {
      .y = c, .stride = p.n, .zero_point = a.zero_point_varies ? 0 : ZeroPointOf(a, 0)};
  simd::Multiply({{factors, p.m, p.k * FactorSize(form)}, packed, epilogue}, threads);

  for (int64_t i = 0; a.zero_point_varies && i < p.m; ++i) {
    const uint32_t zero_point = ZeroPointOf(a, i);
    auto* const row = reinterpret_cast<uint32_t*>(c) + i * p.n;
    for (int64_t j = 0; j < p.n; ++j) row[j] -= zero_point * packed.column_sums[j];
  }
}

}  // namespace

int64_t IntegerProduct::ScratchBytes() const {
  if (!tuned) return CheckedMul(k, kStrip * sizeof(int16_t));
  const simd::IntegerForm form = simd::IntegerForms().back();
  const int64_t factors = CheckedAdd(CheckedMul(CheckedMul(m, k), FactorSize(form)), simd::ByteRows::kSlack);
  return CheckedAdd(simd::IntegerLayout{1, k, n}.PackedBytes(form), RoundUp(factors, kAlignment));
}

void IntegerProduct::operator()(const ByteMatrix& a, const ByteMatrix& b, int32_t* c, std::byte* scratch,
                                int threads) const {
  if (tuned) return MultiplyPacked(*this, a, b, c, scratch, threads);
  MultiplyPlainly(*this, a, b, c, reinterpret_cast<int16_t*>(scratch));
}

int IntegerProduct::WorkersFor(int64_t count, int threads) const {
  const double work =
      static_cast<double>(count) * static_cast<double>(m) * static_cast<double>(n) * static_cast<double>(k);
  return count >= threads && work >= kMinParallelWork ? threads : 1;
}

}  // namespace caffe2_lite
