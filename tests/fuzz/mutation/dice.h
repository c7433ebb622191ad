#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <random>

namespace caffe2_lite::fuzz {

// The random choices of one mutation.
class Dice {
 public:
  explicit Dice(unsigned seed) : generator_(seed) {}

  int Below(size_t count) { return static_cast<int>(generator_() % count); }
  bool OneIn(size_t count) { return Below(count) == 0; }
  // The range must not be empty.
  auto& Pick(auto& range) { return *std::next(std::begin(range), Below(std::size(range))); }

  // A neighbour of `old`, a small number, or one at the edge of some type.
  int64_t Integer(int64_t old);
  double Real(double old);

 private:
  std::minstd_rand generator_;
};

}  // namespace caffe2_lite::fuzz
