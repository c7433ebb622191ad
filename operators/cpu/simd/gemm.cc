#include "operators/cpu/simd/gemm.h"

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/types.h"
#include "operators/cpu/simd/gemm/formats.h"

namespace caffe2_lite::simd {

void Multiply(const Gemm& gemm, int threads) {
  if (gemm.b.has_int16()) return MultiplyInt16(gemm, threads);
  switch (gemm.b.element) {
    case DType::kFloat32: return MultiplyFloat32(gemm, threads);
    case DType::kFloat16: return MultiplyFloat16(gemm, threads);
    case DType::kBFloat16: return MultiplyBFloat16(gemm, threads);
    case DType::kUInt8: return MultiplyScaledInt8(gemm, threads);
    case DType::kUInt4: return MultiplyFourBits(gemm, threads);
    default: Fail("there is no GEMM for packed weights of ", gemm.b.element);
  }
}

}  // namespace caffe2_lite::simd
