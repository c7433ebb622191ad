#include "predictor/generation/token_sequence.h"

#include "caffe2_lite/base/budget.h"

namespace caffe2_lite {

void TokenSequence::Rewind(int64_t length) {
  ShortenCache(length);
  tokens_.resize(length);
}

void TokenSequence::ShortenCache(int64_t length) {
  if (cached_ <= length) return;
  cache_ = language_model_->Shortened(cache_, cached_, length);
  cached_ = cache_.empty() ? 0 : length;
}

Tensor TokenSequence::NextLogits(const Model& model, const RunOptions& options) {
  const int64_t length = std::ssize(tokens_);
  language_model_->CheckRoom(length, /*for_next=*/true);
  // Logits are not kept, so after a rewind the last token is computed again.
  if (cached_ == length) WithinLimits(model.options().limits, [&] { ShortenCache(length - 1); });
  if (!language_model_->Continues(cached_, length)) ShortenCache(0);
  while (true) {
    const std::span<const int64_t> chunk = language_model_->FirstChunk(std::span(tokens_).subspan(cached_), cached_);
    const int64_t end = cached_ + std::ssize(chunk);
    Tensor logits = language_model_->Step(model, chunk, cached_, cache_, options);
    if (!cache_.empty()) cached_ = end;
    if (end == length) return logits;
  }
}

}  // namespace caffe2_lite
