#include "tests/fuzz/mutation/dice.h"

#include <array>
#include <limits>

namespace caffe2_lite::fuzz {

int64_t Dice::Integer(int64_t old) {
  static constexpr std::array kEdgeBits = {7,  8,  12, 16, 20, 24, 28, 30, 31, 31,
                                           32, 32, 40, 61, 62, 62, 63, 63, 63, 63};
  switch (Below(5)) {
    case 0: return static_cast<int64_t>(static_cast<uint64_t>(old) + Below(5) - 2);
    case 1: return Below(6) - 2;
    case 2: return Below(34) - 4;
    default: {
      const uint64_t edge = (uint64_t{1} << Pick(kEdgeBits)) - Below(2);
      return static_cast<int64_t>(OneIn(4) ? -edge : edge);
    }
  }
}

double Dice::Real(double old) {
  using Float = std::numeric_limits<float>;
  static constexpr auto kEdges = std::to_array<double>(
      {0, 0.5, 1, 1e-3, 1e-9, 1e-30, Float::denorm_min(), 1e30, Float::max(), Float::infinity(), Float::quiet_NaN()});
  switch (Below(4)) {
    case 0: return old * (Below(9) - 2) / 4;
    case 1: return static_cast<double>(Integer(0));
    default: return OneIn(3) ? -Pick(kEdges) : Pick(kEdges);
  }
}

}  // namespace caffe2_lite::fuzz
