#include "predictor/generation/token_sampler.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/shape.h"
#include "operators/common/converter.h"
#include "operators/common/type_argument.h"
#include "predictor/generation/logit_blocks.h"

namespace caffe2_lite {
namespace {

using Floats = std::numeric_limits<float>;
using simd::kLogitBlock;

// So that a product with it is never 0 times infinity.
float ToPositiveFloat(double value) {
  return static_cast<float>(std::clamp<double>(value, Floats::min(), Floats::max()));
}

uint64_t NewSeed() {
  std::random_device device;
  return (uint64_t{device()} << 32) | device();
}

// It reorders the values.
float KthLargest(std::vector<float>& values, int64_t k) {
  std::ranges::nth_element(values, values.begin() + (k - 1), std::greater());
  return values[k - 1];
}

// The weight above `floor` within which `target` falls, when they are laid end to end. It takes those before from
// `target`. If rounding puts the target past the end, it is the last.
int64_t FindWeight(std::span<const float> weights, float floor, double& target) {
  int64_t last = 0;
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    if (weights[i] <= floor) continue;
    if (target < weights[i]) return i;
    target -= weights[i];
    last = i;
  }
  target = weights[last];
  return last;
}

}  // namespace

TokenSampler::TokenSampler(const GenerateOptions& options)
    : is_greedy_(options.temperature == 0 || !(options.temperature || options.top_k || options.top_p || options.seed)),
      top_k_(options.top_k.value_or(0)),
      top_p_(options.top_p.value_or(1)),
      random_(options.seed || is_greedy_ ? options.seed.value_or(0) : NewSeed()) {
  const double temperature = options.temperature.value_or(1);
  C2L_CHECK(std::isfinite(temperature) && temperature >= 0, "temperature is ", temperature,
            " but must be finite and not negative");
  C2L_CHECK(top_k_ >= 0, "top_k is ", top_k_, " but must not be negative");
  C2L_CHECK(top_p_ >= 0 && top_p_ <= 1, "top_p is ", top_p_, " but must be between 0 and 1");
  C2L_CHECK(std::isfinite(options.repetition_penalty) && options.repetition_penalty > 0, "repetition_penalty is ",
            options.repetition_penalty, " but must be finite and positive");
  penalty_ = ToPositiveFloat(options.repetition_penalty);
  inverse_temperature_ = is_greedy_ ? 1 : ToPositiveFloat(1 / temperature);
}

int64_t TokenSampler::Choose(const Tensor& logits, std::span<const int64_t> earlier) {
  Load(logits);
  if (penalty_ != 1) Penalize(earlier);
  const bool has_nan = !simd::BlockMaxima(scores_.data(), std::ssize(maxima_), maxima_.data());
  const float top = has_nan ? Floats::quiet_NaN() : std::ranges::max(maxima_);
  C2L_CHECK(std::isfinite(top), ErrorCode::kInvalidModel, "no token can be chosen after ", earlier.size(), " tokens: ",
            has_nan   ? "a logit is NaN"
            : top > 0 ? "a logit is infinite"
                      : "every logit is -infinity");
  if (is_greedy_) {
    const int64_t block = std::ranges::find(maxima_, top) - maxima_.begin();
    return std::find(scores_.begin() + block * kLogitBlock, scores_.end(), top) - scores_.begin();
  }
  simd::LogitsToWeights(scores_.data(), maxima_.data(), std::ssize(maxima_), LowestOfTopK(), top, inverse_temperature_);
  return SampleNucleus();
}

void TokenSampler::Load(const Tensor& logits) {
  C2L_CHECK(kRealTypes.Contains(logits.dtype()) && logits.rank() > 0 && logits.size() > 0 &&
                logits.size() == logits.shape().back(),
            ErrorCode::kUnsupported, "the logits of one token are ", Describe(Blob(logits)),
            " but must be one row of floats");
  vocabulary_ = logits.size();
  maxima_.resize(CeilDiv(vocabulary_, kLogitBlock));
  sums_.resize(maxima_.size());
  scores_.resize(maxima_.size() * kLogitBlock);
  Converter(logits.dtype(), DType::kFloat32)(logits.raw_data(), scores_.data(), vocabulary_, 1);
  std::fill(scores_.begin() + vocabulary_, scores_.end(), -Floats::infinity());
}

void TokenSampler::Penalize(std::span<const int64_t> earlier) {
  is_repeated_.resize(vocabulary_);
  for (; noted_ < earlier.size(); ++noted_) {
    const int64_t token = earlier[noted_];
    if (token >= vocabulary_ || is_repeated_[token]) continue;
    repeated_.push_back(token);
    is_repeated_[token] = true;
  }
  for (const int64_t token : repeated_) {
    if (token >= vocabulary_ || !std::isfinite(scores_[token])) continue;
    float& score = scores_[token];
    score = std::clamp(score < 0 ? score * penalty_ : score / penalty_, Floats::lowest(), Floats::max());
  }
}

// The k-th largest maximum of a block is no larger than the k-th largest logit, and few logits lie above it. Where
// many do, the bound is raised whenever the candidates reach twice k.
float TokenSampler::LowestOfTopK() {
  if (top_k_ == 0 || top_k_ >= vocabulary_) return Floats::lowest();
  candidates_ = maxima_;
  float bound = top_k_ <= std::ssize(maxima_) ? KthLargest(candidates_, top_k_) : -Floats::infinity();
  candidates_.clear();
  for (int64_t block = 0; block < std::ssize(maxima_); ++block) {
    if (maxima_[block] < bound) continue;
    for (const float score : std::span(scores_).subspan(block * kLogitBlock, kLogitBlock)) {
      if (score >= bound) candidates_.push_back(score);
    }
    if (std::ssize(candidates_) < 2 * top_k_) continue;
    bound = KthLargest(candidates_, top_k_);
    candidates_.resize(top_k_);
  }
  return std::max(KthLargest(candidates_, top_k_), Floats::lowest());
}

// Rejection sampling. A token is in the nucleus if those that are likelier have less than top_p together. If the one
// that is drawn is not, neither is any that is at most as likely, so the next is drawn from those above it. Each round
// halves the mass that is left, on average.
int64_t TokenSampler::SampleNucleus() {
  double total = SumWeightsAbove(0);
  const double nucleus = top_p_ * total;
  for (float floor = 0;;) {
    const int64_t token = Draw(total, floor);
    if (top_p_ == 1) return token;
    floor = scores_[token];
    total = SumWeightsAbove(floor);
    if (total < nucleus || total == 0) return token;
  }
}

double TokenSampler::SumWeightsAbove(float floor) {
  simd::BlockSumsAbove(scores_.data(), maxima_.data(), std::ssize(maxima_), floor, sums_.data());
  return std::accumulate(sums_.begin(), sums_.end(), 0.0);
}

int64_t TokenSampler::Draw(double total, float floor) {
  double target = static_cast<double>(random_() >> 11) * 0x1p-53 * total;
  const int64_t first = FindWeight(sums_, 0, target) * kLogitBlock;
  return first + FindWeight(std::span(scores_).subspan(first, kLogitBlock), floor, target);
}

}  // namespace caffe2_lite
