#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "caffe2_lite/predictor.h"
#include "predictor/calls/model.h"
#include "predictor/generation/language_model.h"

namespace caffe2_lite {

// Tokens, and the KV cache of the first so many of them. The cache catches up only when logits are asked for, so
// whenever that is interrupted, both are right as they stand. The LanguageModel must outlive it.
class TokenSequence {
 public:
  explicit TokenSequence(const LanguageModel& language_model) : language_model_(&language_model) {}

  const std::vector<int64_t>& tokens() const { return tokens_; }
  void Append(std::span<const int64_t> tokens) { tokens_.insert(tokens_.end(), tokens.begin(), tokens.end()); }
  void Rewind(int64_t length);

  // The logits of the token after the last. There must be a last.
  Tensor NextLogits(const Model& model, const RunOptions& options);

 private:
  void ShortenCache(int64_t length);

  const LanguageModel* language_model_;
  std::vector<int64_t> tokens_;
  BlobMap cache_;  // A Stream's state. It is empty if `cached_` is 0.
  int64_t cached_ = 0;
};

}  // namespace caffe2_lite
