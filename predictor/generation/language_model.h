#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "caffe2_lite/generator.h"
#include "predictor/calls/model.h"
#include "predictor/calls/stream_wiring.h"
#include "predictor/generation/decoder_ports.h"
#include "predictor/model_files/language_config.h"

namespace caffe2_lite {

// How to call one language model, with a batch of one and no padding. It serves any Model that differs from the first
// only in its weights. Immutable.
class LanguageModel {
 public:
  LanguageModel(const Model& model, const GeneratorOptions& options);

  // Computes `tokens`, which follow the `cached` that are in `cache`, and adds them to it. Returns the logits for the
  // token after them. After an error the cache is unchanged. That of a model without one stays empty.
  Tensor Step(const Model& model, std::span<const int64_t> tokens, int64_t cached, BlobMap& cache,
              const RunOptions& options) const;

  // As many of `tokens` as one Step may take.
  std::span<const int64_t> FirstChunk(std::span<const int64_t> tokens, int64_t cached) const;

  // Whether the cache of so many tokens is the start of that of `length`. With LongRoPE it is not, once the length has
  // passed that at which every position gets other angles.
  bool Continues(int64_t cached, int64_t length) const;

  // The cache of the first `length` of its `cached` tokens. Empty if it does not keep the tokens apart, as a recurrent
  // state does not.
  BlobMap Shortened(const BlobMap& cache, int64_t cached, int64_t length) const;

  // Throws unless all are in the vocabulary. `name` is the argument's.
  void CheckTokens(std::span<const int64_t> tokens, std::string_view name) const;
  // Throws unless the context holds so many tokens, and with `for_next` one more.
  void CheckRoom(int64_t length, bool for_next) const;

  const std::vector<int64_t>& end_tokens() const { return config_.end_tokens; }
  std::optional<int64_t> context_length() const { return config_.context_length; }
  std::optional<int64_t> vocabulary_size() const { return ports_.vocabulary_size; }

 private:
  LanguageConfig config_;
  DecoderPorts ports_;
  int64_t prompt_chunk_;
  std::optional<int64_t> short_context_;  // The greatest length that has LongRoPE's first angles.
  // For an empty cache and for any other. They differ only for a merged decoder.
  StreamWiring first_wiring_;
  StreamWiring later_wiring_;
};

}  // namespace caffe2_lite
