#include "predictor/checking/compare.h"

#include <cmath>
#include <complex>
#include <cstring>

#include "tests/support/tensors.h"

namespace caffe2_lite {
namespace {

constexpr Tolerance kTenth = {.rtol = 0.1, .atol = 0};

bool Agree(float actual, float expected, Tolerance tolerance) {
  return !FindDifference(Floats({}, {actual}), Floats({}, {expected}), tolerance);
}

// A scalar of a narrow type.
Tensor FromBits(DType dtype, uint16_t bits) {
  Tensor tensor(dtype, {});
  std::memcpy(tensor.mutable_raw_data(), &bits, tensor.nbytes());
  return tensor;
}

TEST(FindDifference, ScalesTheToleranceByTheExpectedValue) {
  EXPECT_TRUE(Agree(90.5, 100, kTenth));
  EXPECT_FALSE(Agree(100, 90.5, kTenth));
  EXPECT_TRUE(Agree(11.4, 10, {.rtol = 0.1, .atol = 0.5}));
  EXPECT_FALSE(Agree(11.6, 10, {.rtol = 0.1, .atol = 0.5}));
}

TEST(FindDifference, MatchesNanAndInfinityOnlyWithThemselves) {
  EXPECT_TRUE(Agree(NAN, NAN, kTenth));
  EXPECT_TRUE(Agree(INFINITY, INFINITY, kTenth));
  EXPECT_FALSE(Agree(NAN, 1, kTenth));
  EXPECT_FALSE(Agree(1, NAN, kTenth));
  EXPECT_FALSE(Agree(1, INFINITY, kTenth));
  EXPECT_FALSE(Agree(-INFINITY, INFINITY, kTenth));
}

TEST(FindDifference, NamesTheWorstElement) {
  EXPECT_EQ(FindDifference(Floats({2, 3}, {1, 2.5, 3, 9, 5, 6}), Floats({2, 3}, {1, 2, 3, 4, 5, 6}), kTenth),
            "2 of 6 elements differ; the worst is at [1,0]: got 9, expected 4");
}

TEST(FindDifference, NeedsTheSameTypeAndShape) {
  EXPECT_EQ(FindDifference(Floats({1}, {1}), Floats({}, {1}), kTenth), "got float32[1], expected float32[]");
  EXPECT_EQ(FindDifference(Int32s({1}, {1}), Int64s({1}, {1}), kTenth), "got int32[1], expected int64[1]");
}

TEST(FindDifference, ComparesIntegersExactly) {
  EXPECT_EQ(FindDifference(Int64s({1}, {9007199254740993}), Int64s({1}, {9007199254740992}), kTenth),
            "1 of 1 elements differ; the worst is at [0]: got 9007199254740993, expected 9007199254740992");
}

TEST(FindDifference, MeasuresComplexNumbersAgainstTheirMagnitude) {
  const auto scalar = [](float real, float imag) {
    return Tensor::FromValues<std::complex<float>>({}, {{real, imag}});
  };
  EXPECT_EQ(FindDifference(scalar(100, 5), scalar(100, 0), kTenth), std::nullopt);
  EXPECT_EQ(FindDifference(scalar(100, -15), scalar(100, 0), kTenth),
            "1 of 1 elements differ; the worst is at []: got 100-15j, expected 100+0j");
}

TEST(FindDifference, ComparesNarrowFloatsByValue) {
  EXPECT_EQ(FindDifference(FromBits(DType::kFloat16, 0x3C01), FromBits(DType::kFloat16, 0x3C00), kTenth), std::nullopt);
  EXPECT_EQ(FindDifference(FromBits(DType::kFloat16, 0x4000), FromBits(DType::kFloat16, 0x3C00), kTenth),
            "1 of 1 elements differ; the worst is at []: got 2, expected 1");
  EXPECT_EQ(FindDifference(FromBits(DType::kFloat8E5M2, 0x3D), FromBits(DType::kFloat8E5M2, 0x3C), kTenth),
            "1 of 1 elements differ; the worst is at []: got 1.25, expected 1");
}

}  // namespace
}  // namespace caffe2_lite
