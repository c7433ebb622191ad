#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "caffe2_lite/generator.h"
#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

// Chooses the tokens of one generation. Nothing is sorted: it works on blocks of logits, and looks into only a few.
class TokenSampler {
 public:
  // Throws if an option is out of range.
  explicit TokenSampler(const GenerateOptions& options);

  // `earlier` has all tokens so far, and begins with those of the last call. It draws no random number if it throws.
  int64_t Choose(const Tensor& logits, std::span<const int64_t> earlier);

 private:
  void Load(const Tensor& logits);
  void Penalize(std::span<const int64_t> earlier);
  float LowestOfTopK();
  int64_t SampleNucleus();
  double SumWeightsAbove(float floor);
  int64_t Draw(double total, float floor);

  bool is_greedy_;
  float penalty_;
  float inverse_temperature_;
  int64_t top_k_;  // 0 keeps all.
  double top_p_;
  std::mt19937_64 random_;  // The standard fixes its output, but not that of its distributions.

  // The tokens to penalise, from the first `noted_` of the earlier ones.
  std::vector<int64_t> repeated_;
  std::vector<bool> is_repeated_;
  size_t noted_ = 0;

  int64_t vocabulary_ = 0;
  std::vector<float> scores_;  // The logits, in whole blocks, and then their weights.
  std::vector<float> maxima_;  // By block, as is the next.
  std::vector<float> sums_;
  std::vector<float> candidates_;
};

}  // namespace caffe2_lite
