// Both operands become int16 with their zero points taken off. That leaves one kernel for every mix of signs and zero
// points, and no sum of two products can saturate.
#include "operators/quantized/integer_product.h"

#include <algorithm>
#include <array>

#include "caffe2_lite/base/memory.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/thread_pool.h"
#include "operators/common/strided_loop.h"
#include "operators/simd/int16_gemm.h"

namespace caffe2_lite {
namespace {

using simd::kInt16Panel;

// The multiply-adds that pay for another thread.
constexpr double kMinParallelWork = 1 << 19;
// The rows that meet one panel after another, and so should stay in the second-level cache.
constexpr int64_t kRowsPerTask = 96;

using Lanes = std::array<int16_t, kInt16Panel>;

// Flipping the top bit makes an int8 a uint8 that is greater by 128, which a difference does not notice.
uint8_t FlipOf(const ByteMatrix& matrix) { return matrix.is_signed ? 0x80 : 0; }

int16_t ZeroPointOf(const ByteMatrix& matrix, int64_t line) {
  return (matrix.zero_points != nullptr ? matrix.zero_points[matrix.zero_point_varies ? line : 0] : 0) ^ FlipOf(matrix);
}

// Up to a panel's width of elements, less their zero points. The lanes beyond `count` hold anything.
Lanes Centered(const uint8_t* from, int64_t count, uint8_t flip, const Lanes& zero_points) {
  std::array<uint8_t, kInt16Panel> bytes = {};
  if (count >= kInt16Panel) {
    std::copy_n(from, kInt16Panel, bytes.begin());
  } else {
    std::copy_n(from, count, bytes.begin());
  }
  Lanes lanes;
  for (int64_t i = 0; i < kInt16Panel; ++i) lanes[i] = static_cast<int16_t>((bytes[i] ^ flip) - zero_points[i]);
  return lanes;
}

int64_t Int16Bytes(int64_t rows, int64_t cols) {
  return RoundUp(CheckedMul(CheckedMul(rows, cols), sizeof(int16_t)), kAlignment);
}

// An odd k is made even by a row of zeros in b, whatever a's column for it holds.
void PackPanel(const IntegerProduct& p, const ByteMatrix& b, int64_t column, int16_t* __restrict panel) {
  const int64_t count = std::min(kInt16Panel, p.n - column);
  Lanes zero_points;
  zero_points.fill(ZeroPointOf(b, column));
  for (int64_t j = 1; b.zero_point_varies && j < count; ++j) zero_points[j] = ZeroPointOf(b, column + j);
  const auto row = [&](int64_t i) {
    return i < p.k ? Centered(b.data + i * p.n + column, count, FlipOf(b), zero_points) : Lanes{};
  };
  for (int64_t i = 0; i < p.k; i += 2, panel += 2 * kInt16Panel) {
    const Lanes even = row(i);
    const Lanes odd = row(i + 1);
    for (int64_t j = 0; j < kInt16Panel; ++j) {
      panel[2 * j] = even[j];
      panel[2 * j + 1] = odd[j];
    }
  }
}

void CenterRow(const IntegerProduct& p, const ByteMatrix& a, int64_t row, int16_t* to) {
  Lanes zero_points;
  zero_points.fill(ZeroPointOf(a, row));
  for (int64_t j = 0; j < p.k; j += kInt16Panel) {
    std::ranges::copy(Centered(a.data + row * p.k + j, p.k - j, FlipOf(a), zero_points), to + j);
  }
}

bool IsWorthThreads(const IntegerProduct& p, int64_t count) {
  return static_cast<double>(count) * static_cast<double>(p.m) * static_cast<double>(p.n) * static_cast<double>(p.k) >=
         kMinParallelWork;
}

}  // namespace

int64_t IntegerProduct::PackedBytes() const { return Int16Bytes(RoundUp(k, 2), RoundUp(n, kInt16Panel)); }

int64_t IntegerProduct::ScratchBytes() const { return Int16Bytes(m, RoundUp(k, kInt16Panel)); }

void IntegerProduct::Pack(const ByteMatrix& b, std::byte* packed, int threads) const {
  const int64_t size = RoundUp(k, 2) * kInt16Panel;
  if (size == 0) return;
  ParallelForRanges(threads, CeilDiv(n, kInt16Panel), CeilDiv(kElementsPerTask, size), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      PackPanel(*this, b, i * kInt16Panel, reinterpret_cast<int16_t*>(packed) + i * size);
    }
  });
}

void IntegerProduct::operator()(const ByteMatrix& a, const std::byte* packed, int32_t* c, std::byte* scratch,
                                int threads) const {
  if (!IsWorthThreads(*this, 1)) threads = 1;
  auto* const centered = reinterpret_cast<int16_t*>(scratch);
  const int64_t stride = RoundUp(k, kInt16Panel);
  ParallelForRanges(threads, m, CeilDiv(kElementsPerTask, stride + 1), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) CenterRow(*this, a, i, centered + i * stride);
  });

  const auto multiply = tuned ? simd::MultiplyPanel : simd::MultiplyPanelPlainly;
  const int64_t panels = CeilDiv(n, kInt16Panel);
  ParallelFor(threads, CeilDiv(m, kRowsPerTask) * panels, [&](int64_t task, int) {
    const int64_t row = task / panels * kRowsPerTask;
    const int64_t column = task % panels * kInt16Panel;
    multiply({.a = centered + row * stride,
              .a_stride = stride,
              .panel = reinterpret_cast<const int16_t*>(packed) + column * RoundUp(k, 2),
              .c = c + row * n + column,
              .c_stride = n,
              .rows = std::min(kRowsPerTask, m - row),
              .cols = std::min(kInt16Panel, n - column),
              .pairs = CeilDiv(k, 2)});
  });
}

int IntegerProduct::WorkersFor(int64_t count, int threads) const {
  return count >= threads && IsWorthThreads(*this, count) ? threads : 1;
}

}  // namespace caffe2_lite
