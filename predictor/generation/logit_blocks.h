// A sampler's passes over the whole vocabulary, in SIMD. Each leaves one number for each block of logits.
#pragma once

#include <cstdint>

namespace caffe2_lite::simd {

// The same for every instruction set, so that a random number falls on the same token.
constexpr int64_t kLogitBlock = 128;

// Returns false if there is a NaN, and the maxima then mean nothing.
bool BlockMaxima(const float* logits, int64_t blocks, float* maxima);

// Replaces each logit with exp((logit - top) * scale), or with 0 if it is below `lowest`, and each block's maximum with
// that of its weights. A block whose maximum becomes 0 keeps its logits, and must not be read again.
void LogitsToWeights(float* logits, float* maxima, int64_t blocks, float lowest, float top, float scale);

// The sum of each block's weights that are above `floor`, which is not negative.
void BlockSumsAbove(const float* weights, const float* maxima, int64_t blocks, float floor, float* sums);

}  // namespace caffe2_lite::simd
