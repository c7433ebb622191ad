#include "operators/nn/product.h"

#include <cblas.h>

#include <algorithm>
#include <limits>
#include <mutex>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/threads/mutex.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/strided_loop.h"
#include "operators/cpu/simd/direct_gemm.h"
#include "operators/cpu/simd/gemm.h"
#include "operators/cpu/simd/gemv.h"
#include "operators/cpu/simd/transpose.h"

namespace caffe2_lite {
namespace {

// A thread's share of a row of b: whole vectors, and enough cache lines for the hardware to fetch ahead.
constexpr int64_t kMinGemvColumns = 256;

// The multiply-adds up to which packing and the driver would cost more than the product.
constexpr int64_t kMaxDirectWork = 32 * 1024;
// A task of the direct GEMM. With half the rows, copying b takes a tenth of the time.
constexpr int64_t kDirectRows = 288;
constexpr int64_t kDirectCols = 64;
constexpr double kMinDirectTaskWork = 64 * 1024;

enum class Method : uint8_t { kBlas, kDirect, kGemv, kOneColumn, kPacked };

// For floats.
Method MethodOf(const Product& p) {
  if (!p.tuned) return Method::kBlas;
  const int64_t b_size = p.k * p.n;
  const bool has_few_rows = p.m <= simd::kMaxGemvRows;
  if (p.dtype == DType::kFloat64) return has_few_rows && b_size > 1024 ? Method::kBlas : Method::kDirect;
  if (p.n == 1 && (p.trans_a ? p.m : p.k) >= 16) return Method::kOneColumn;
  if (has_few_rows && !p.trans_a && b_size > 64) return Method::kGemv;
  const bool is_small = b_size <= kMaxDirectWork && p.m <= kMaxDirectWork && p.m * b_size <= kMaxDirectWork;
  return is_small || (p.n < 8 && p.k < 16) ? Method::kDirect : Method::kPacked;
}

simd::MatrixView ViewOfB(const Product& p, const float* b) {
  return {b, p.k, p.n, p.trans_b ? 1 : p.n, p.trans_b ? p.k : 1};
}

void MultiplyAsGemv(const Product& p, const float* a, const float* b, float* c, int threads) {
  const int64_t grain = RoundUp(kElementsPerTask / p.k + 1, kMinGemvColumns);
  ParallelForRanges(threads, p.n, grain, [&](int64_t begin, int64_t end) {
    simd::MatrixView part = ViewOfB(p, b);
    part.data += begin * part.col_stride;
    part.cols = end - begin;
    simd::Gemv({a, p.m, p.k, p.k}, part, c + begin, p.n);
  });
}

// The column is also a row, and so this is its GEMV with the transpose of a.
void MultiplyByColumn(const Product& p, const float* a, const float* b, float* c, int threads) {
  MultiplyAsGemv({p.dtype, p.tuned, 1, p.m, p.k, /*trans_a=*/false, /*trans_b=*/!p.trans_a}, b, a, c, threads);
}

template <class T>
void MultiplyDirectly(const Product& p, const T* a, const T* b, T* c, int threads) {
  const simd::DirectGemm<T> whole = {.a = {a, p.trans_a ? 1 : p.k, p.trans_a ? p.m : 1},
                                     .b = {b, p.trans_b ? 1 : p.n, p.trans_b ? p.k : 1},
                                     .c = c,
                                     .c_stride = p.n,
                                     .m = p.m,
                                     .n = p.n,
                                     .k = p.k};
  if (p.m <= kDirectRows && p.n <= kDirectCols) return simd::Multiply(whole);
  const int64_t rows = CeilDiv(p.m, CeilDiv(p.m, kDirectRows));
  const int64_t col_blocks = CeilDiv(p.n, kDirectCols);
  const double work = static_cast<double>(p.m * p.n) * static_cast<double>(p.k);
  const auto workers = static_cast<int>(std::clamp<double>(work / kMinDirectTaskWork, 1, threads));
  ParallelFor(workers, CeilDiv(p.m, rows) * col_blocks, [&](int64_t task, int) {
    const int64_t row = task / col_blocks * rows;
    const int64_t col = task % col_blocks * kDirectCols;
    simd::DirectGemm<T> part = whole;
    part.a.data += row * whole.a.row_stride;
    part.b.data += col * whole.b.col_stride;
    part.c += row * p.n + col;
    part.m = std::min(rows, p.m - row);
    part.n = std::min(kDirectCols, p.n - col);
    simd::Multiply(part);
  });
}

void MultiplyPacked(const Product& p, const float* a, const float* b, float* c, float* scratch, int threads) {
  const simd::PackedMatrix packed = simd::Pack(ViewOfB(p, b), scratch);
  if (p.trans_a) {
    float* const upright = scratch + simd::PackedSize(p.k, p.n);
    simd::Transpose({p.k, p.m, p.m, p.k}, a, upright);
    a = upright;
  }
  simd::Multiply({{a, p.m, p.k}, packed, c, p.n}, threads);
}

// The build of OpenBLAS that starts no threads does not lock its buffers either.
Mutex blas_mutex;

template <class T, class Gemm>
void MultiplyWithBlas(const Product& p, const T* a, const T* b, T* c, Gemm gemm) {
  C2L_CHECK(std::max({p.m, p.n, p.k}) <= std::numeric_limits<blasint>::max(), "a product of ", p.m, " by ", p.k, " by ",
            p.n, " is too large for BLAS");
  // A call cannot be interrupted, so it gets about a tenth of a second's rows.
  const int64_t step = std::max<int64_t>(16, (int64_t{1} << 31) / p.n / p.k);
  for (int64_t row = 0; row < p.m; row += step) {
    if (row > 0) CheckInterrupt();
    const std::scoped_lock lock(blas_mutex);
    gemm(CblasRowMajor, p.trans_a ? CblasTrans : CblasNoTrans, p.trans_b ? CblasTrans : CblasNoTrans,
         std::min(step, p.m - row), p.n, p.k, 1, a + row * (p.trans_a ? 1 : p.k), p.trans_a ? p.m : p.k, b,
         p.trans_b ? p.k : p.n, 0, c + row * p.n, p.n);
  }
}

// T is unsigned, which gives the same bits for signed elements.
template <class T>
void MultiplyIntegers(const Product& p, const T* a, const T* b, T* c) {
  std::fill_n(c, p.m * p.n, 0);
  for (int64_t i = 0; i < p.m; ++i) {
    CheckInterrupt();
    for (int64_t k = 0; k < p.k; ++k) {
      const T factor = p.trans_a ? a[k * p.m + i] : a[i * p.k + k];
      for (int64_t j = 0; j < p.n; ++j) c[i * p.n + j] += factor * (p.trans_b ? b[j * p.k + k] : b[k * p.n + j]);
    }
  }
}

}  // namespace

int64_t Product::ScratchBytes() const {
  if (dtype != DType::kFloat32 || MethodOf(*this) != Method::kPacked) return 0;
  return CheckedMul(CheckedAdd(simd::PackedSize(k, n), trans_a ? simd::PackedSize(m, k) : 0), sizeof(float));
}

void Product::operator()(const void* a, const void* b, void* c, std::byte* scratch, int threads) const {
  if (m == 0 || n == 0) return;
  ProductTypes::Dispatch(dtype, [&]<class T>() {
    if constexpr (std::is_integral_v<T>) {
      using Bits = std::make_unsigned_t<T>;
      MultiplyIntegers(*this, static_cast<const Bits*>(a), static_cast<const Bits*>(b), static_cast<Bits*>(c));
    } else {
      const T* const left = static_cast<const T*>(a);
      const T* const right = static_cast<const T*>(b);
      T* const result = static_cast<T*>(c);
      const Method method = MethodOf(*this);
      if (k == 0) {
        std::fill_n(result, m * n, 0);
      } else if (method == Method::kDirect) {
        MultiplyDirectly(*this, left, right, result, threads);
      } else if constexpr (std::is_same_v<T, double>) {
        MultiplyWithBlas(*this, left, right, result, cblas_dgemm);
      } else if (method == Method::kGemv) {
        MultiplyAsGemv(*this, left, right, result, threads);
      } else if (method == Method::kOneColumn) {
        MultiplyByColumn(*this, left, right, result, threads);
      } else if (method == Method::kPacked) {
        MultiplyPacked(*this, left, right, result, reinterpret_cast<float*>(scratch), threads);
      } else {
        MultiplyWithBlas(*this, left, right, result, cblas_sgemm);
      }
    }
  });
}

}  // namespace caffe2_lite
