// Vector conversion of float16 and bfloat16, against IEEE 754's definition.
#include "caffe2_lite/base/half.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

constexpr int kSign = 0x8000;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Half {
  int infinity() const { return 0x7FFF >> fraction_bits << fraction_bits; }

  // As if the exponent had no largest value.
  double Magnitude(int bits) const {
    const int exponent = bits >> fraction_bits;
    const int digits = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(digits, std::max(exponent, 1) - bias - fraction_bits);
  }

  DType dtype;
  int fraction_bits;
  int bias;
};

constexpr Half kHalves[] = {{DType::kFloat16, 10, 15}, {DType::kBFloat16, 7, 127}};

TEST(Halves, EveryOneWidensExactly) {
  std::vector<uint16_t> all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  for (const Half& half : kHalves) {
    ForEachSimdTarget([&] {
      std::vector<float> floats(all.size());
      HalvesToFloats(half.dtype, all.data(), floats.data(), std::ssize(all));
      for (const int bits : all) {
        const int size = bits & ~kSign;
        ASSERT_EQ(std::signbit(floats[bits]), bits >= kSign) << bits;
        ASSERT_EQ(std::isnan(floats[bits]), size > half.infinity()) << bits;
        if (size > half.infinity()) continue;
        ASSERT_EQ(std::abs(floats[bits]), size == half.infinity() ? kInfinity : half.Magnitude(size)) << bits;
      }
    });
  }
}

TEST(Halves, FloatsRoundToNearestAndTiesToEven) {
  for (const Half& half : kHalves) {
    std::vector<float> floats;
    std::vector<uint16_t> expected;
    const auto add = [&](float value, int bits) {
      floats.insert(floats.end(), {value, -value});
      expected.insert(expected.end(), {static_cast<uint16_t>(bits), static_cast<uint16_t>(bits | kSign)});
    };
    for (int bits = 0; bits < half.infinity(); ++bits) {
      const auto tie = static_cast<float>((half.Magnitude(bits) + half.Magnitude(bits + 1)) / 2);
      add(static_cast<float>(half.Magnitude(bits)), bits);
      add(std::nextafter(tie, 0.F), bits);
      add(tie, bits + bits % 2);
      add(std::nextafter(tie, kInfinity), bits + 1);
    }
    add(std::numeric_limits<float>::max(), half.infinity());
    add(kInfinity, half.infinity());
    for (const uint32_t nan : {0x7F800001U, 0x7FC00000U, 0x7FFFFFFFU})
      add(std::bit_cast<float>(nan), half.infinity() | 1 << (half.fraction_bits - 1));
    ForEachSimdTarget([&] {
      std::vector<uint16_t> halves(floats.size());
      FloatsToHalves(half.dtype, floats.data(), halves.data(), std::ssize(floats));
      const auto wrong = std::ranges::mismatch(halves, expected).in1;
      ASSERT_TRUE(wrong == halves.end()) << floats[wrong - halves.begin()] << " gave " << *wrong;
    });
  }
}

TEST(Halves, ConvertingWritesNothingBeyondItsCount) {
  constexpr int kSize = 40;
  ForEachSimdTarget([&] {
    for (int count = 0; count < kSize; ++count) {
      std::vector<uint16_t> halves(kSize, 0x3C00);
      FloatsToHalves(DType::kFloat16, std::vector<float>(count, 2).data(), halves.data(), count);
      EXPECT_EQ(std::ranges::count(halves, 0x4000), count);
      std::vector<float> floats(kSize, 7);
      HalvesToFloats(DType::kFloat16, halves.data(), floats.data(), count);
      EXPECT_EQ(std::ranges::count(floats, 2), count);
      EXPECT_EQ(std::ranges::count(floats, 7), kSize - count);
    }
  });
}

}  // namespace
}  // namespace caffe2_lite
