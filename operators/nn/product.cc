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
#include "operators/cpu/simd/gemm.h"
#include "operators/cpu/simd/gemv.h"

namespace caffe2_lite {
namespace {

// A thread's share of a row of b: whole vectors, and enough cache lines for the hardware to fetch ahead.
constexpr int64_t kMinGemvColumns = 256;

bool IsGemv(const Product& p) { return p.m <= simd::kMaxGemvRows && !p.trans_a; }
bool IsPacked(const Product& p) { return p.tuned && p.dtype == DType::kFloat32 && !IsGemv(p); }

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

void MultiplyPacked(const Product& p, const float* a, const float* b, float* c, float* scratch, int threads) {
  const simd::PackedMatrix packed = simd::Pack(ViewOfB(p, b), scratch);
  if (p.trans_a) {
    float* const upright = scratch + simd::PackedSize(p.k, p.n);
    for (int64_t i = 0; i < p.m; ++i) {
      for (int64_t j = 0; j < p.k; ++j) upright[i * p.k + j] = a[j * p.m + i];
    }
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
  if (!IsPacked(*this)) return 0;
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
      if (k == 0) {
        std::fill_n(result, m * n, 0);
      } else if constexpr (std::is_same_v<T, double>) {
        MultiplyWithBlas(*this, left, right, result, cblas_dgemm);
      } else if (tuned && IsGemv(*this)) {
        MultiplyAsGemv(*this, left, right, result, threads);
      } else if (tuned) {
        MultiplyPacked(*this, left, right, result, reinterpret_cast<float*>(scratch), threads);
      } else {
        MultiplyWithBlas(*this, left, right, result, cblas_sgemm);
      }
    }
  });
}

}  // namespace caffe2_lite
