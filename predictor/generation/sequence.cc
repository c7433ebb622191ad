#include "predictor/generation/sequence.h"

#include "caffe2_lite/base/budget.h"

namespace caffe2_lite {

void Sequence::Rewind(int64_t length) {
  ShortenCache(length);
  tokens_.resize(length);
}

void Sequence::ShortenCache(int64_t length) {
  if (cached_ <= length) return;
  cache_ = decoder_->Shortened(cache_, cached_, length);
  cached_ = cache_.empty() ? 0 : length;
}

Tensor Sequence::NextLogits(const Model& model, const RunOptions& options) {
  const int64_t length = std::ssize(tokens_);
  decoder_->CheckRoom(length, /*for_next=*/true);
  // Logits are not kept, so after a rewind the last token is computed again.
  if (cached_ == length) WithinLimits(model.options().limits, [&] { ShortenCache(length - 1); });
  while (true) {
    const std::span<const int64_t> chunk = decoder_->FirstChunk(std::span(tokens_).subspan(cached_), cached_);
    const int64_t end = cached_ + std::ssize(chunk);
    Tensor logits = decoder_->Step(model, chunk, cached_, cache_, options);
    if (!cache_.empty()) cached_ = end;
    if (end == length) return logits;
  }
}

}  // namespace caffe2_lite
