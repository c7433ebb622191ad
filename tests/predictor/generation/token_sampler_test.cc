// The TokenSampler against sorting, on every instruction set. tests/exporters compares it with transformers.
#include "predictor/generation/token_sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "tests/support/run.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

std::vector<double> Probabilities(const Tensor& logits, const GenerateOptions& options) {
  const std::span<const float> scores = logits.values<float>();
  std::vector<int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int64_t token) { return scores[token]; });
  order.resize(std::min(options.top_k.value_or(logits.size()), logits.size()));
  const auto weight = [&](int64_t token) { return std::exp(scores[token] / options.temperature.value_or(1)); };
  double total = 0;
  for (const int64_t token : order) total += weight(token);
  std::vector<double> probabilities(scores.size());
  double kept = 0;
  for (const int64_t token : order) {
    kept += probabilities[token] = weight(token);
    if (kept >= options.top_p.value_or(1) * total) break;
  }
  for (double& probability : probabilities) probability /= kept;
  return probabilities;
}

void ExpectDistribution(const Tensor& logits, GenerateOptions options) {
  constexpr int kDraws = 3000;
  options.seed = 1;
  TokenSampler sampler(options);
  std::vector<int> counts(logits.size());
  for (int draw = 0; draw < kDraws; ++draw) ++counts.at(sampler.Choose(logits, {}));
  const std::vector<double> probabilities = Probabilities(logits, options);
  for (size_t token = 0; token < counts.size(); ++token) {
    const double mean = kDraws * probabilities[token];
    EXPECT_NEAR(counts[token], mean, mean == 0 ? 0 : 3 + 5 * std::sqrt(mean)) << token << " of " << counts.size();
  }
}

TEST(TokenSampler, DrawsFromTheDistributionThatSortingGives) {
  for (const int64_t size : {1, 5, 128, 129, 700}) {
    Tensor logits = RandomFloats({size});
    if (size > 1) logits.mutable_data<float>()[1] = -kInfinity;
    ForEachSimdTarget([&] {
      ExpectDistribution(logits, {.max_tokens = 1, .temperature = 0.05});
      ExpectDistribution(logits, {.max_tokens = 1, .top_k = 3});
      ExpectDistribution(logits, {.max_tokens = 1, .top_p = 0.02});
      ExpectDistribution(logits, {.max_tokens = 1, .top_p = 0});
      ExpectDistribution(logits, {.max_tokens = 1, .temperature = 0.1, .top_k = 20, .top_p = 0.7});
    });
  }
}

TEST(TokenSampler, GreedyTakesTheFirstOfTheLargestAndSeesEveryNaN) {
  ForEachSimdTarget([] {
    for (const int64_t at : {0, 17, 127, 128, 299}) {
      Tensor logits = RandomFloats({300});
      logits.mutable_data<float>()[at] = logits.mutable_data<float>()[299] = 1e30F;
      EXPECT_EQ(TokenSampler({.max_tokens = 1}).Choose(logits, {}), at);
      logits.mutable_data<float>()[at] = std::nanf("");
      EXPECT_THAT(ErrorOf([&] { TokenSampler({.max_tokens = 1}).Choose(logits, {}); }), HasSubstr("NaN"));
    }
  });
}

TEST(TokenSampler, TakesExtremeTemperatures) {
  const Tensor logits = Floats({3}, {-kInfinity, 3e38F, -3e38F});
  ForEachSimdTarget([&] {
    EXPECT_EQ(TokenSampler({.max_tokens = 1, .temperature = 1e-300}).Choose(logits, {}), 1);
    EXPECT_NE(TokenSampler({.max_tokens = 1, .temperature = 1e300}).Choose(logits, {}), 0);
  });
}

// With equal logits a token is the top bits of a number of MT19937-64. These are the first for its default seed.
TEST(TokenSampler, ASeedGivesTheSameTokensEverywhere) {
  const Tensor logits(DType::kFloat32, {1024});
  ForEachSimdTarget([&] {
    TokenSampler sampler({.max_tokens = 3, .seed = 5489});
    const std::vector<int64_t> tokens = {sampler.Choose(logits, {}), sampler.Choose(logits, {}),
                                         sampler.Choose(logits, {})};
    EXPECT_THAT(tokens,
                ElementsAre(14514284786278117030U >> 54, 4620546740167642908U >> 54, 13109570281517897720U >> 54));
  });
}

}  // namespace
}  // namespace caffe2_lite
