// Layers whose input is mostly zeros.
#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "operators/cpu/simd/sparse_gemm.h"
#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

// About one element in ten is not zero. Of several rows, the second has none such and the last has only those.
std::vector<float> MostlyZeros(int64_t rows, int64_t cols) {
  const Tensor noise = RandomFloats({rows, cols}, -9, 1);
  std::vector<float> values(noise.values<float>().begin(), noise.values<float>().end());
  for (int64_t i = 0; i < rows * cols; ++i) {
    if (rows > 2 && i / cols == 1) values[i] = 0;
    if (rows < 20 || i / cols < rows - 1) values[i] = std::max(values[i], 0.F);
  }
  return values;
}

TEST(SparseGemm, HasTheBitsOfTheDenseOne) {
  ForEachSimdTarget([] {
    for (const auto [m, k, n] :
         {std::array<int64_t, 3>{1, 256, 128}, {5, 515, 135}, {130, 1300, 128}, {25, 300, 400}}) {
      const std::vector<float> a = MostlyZeros(m, k);
      const Tensor w = Weights({k, n}, k);
      const Tensor bias = RandomFloats({n});
      const Tensor residual = RandomFloats({m, n});
      simd::PackedMatrices b(1, k, n);
      b.Set(0, {w.data<float>(), k, n, n});
      for (const Activation activation : {Activation(), Activation{Activation::Kind::kGelu}}) {
        std::vector<float> dense(m * n);
        simd::Gemm gemm = {
            {a.data(), m, k}, b[0], dense.data(), n, {bias.data<float>(), residual.data<float>(), activation}};
        simd::Multiply(gemm);
        ASSERT_TRUE(simd::IsSparse(gemm));
        for (const int threads : {1, 3}) {
          std::vector<float> sparse(m * n);
          gemm.c = sparse.data();
          simd::MultiplySparse(gemm, threads);
          EXPECT_EQ(sparse, dense) << m << "x" << k << "x" << n;
        }
        gemm.a = {w.data<float>(), 1, k};
        EXPECT_FALSE(simd::IsSparse(gemm));
      }
    }
  });
}

TEST(SparseGemm, KeepsWhatIsNotFinite) {
  constexpr int64_t kDepth = 260;
  constexpr int64_t kWidth = 130;
  std::vector<float> x = MostlyZeros(4, kDepth);
  x[5] = std::numeric_limits<float>::quiet_NaN();
  x[2 * kDepth + 9] = kInf;
  const Tensor finite = Weights({kWidth, kDepth}, kDepth);
  std::vector<float> infinite(finite.values<float>().begin(), finite.values<float>().end());
  infinite[3 * kDepth + 7] = kInf;
  for (const Tensor& w : {finite, Tensor::FromValues({kWidth, kDepth}, infinite)})
    ExpectTwinsAgree({{{"FC", {"x", "w"}, {"y"}}}, {{"x", Tensor::FromValues({4, kDepth}, x)}}, {{"w", w}}});
}

}  // namespace
}  // namespace caffe2_lite
