// Generating tokens with a language model. docs/generation.md lists the exports that it understands.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <vector>

#include "caffe2_lite/predictor.h"

namespace caffe2_lite {

// The first two come from the files that lay beside the model as it was loaded, unless they are given here.
struct GeneratorOptions {
  // The most tokens that a conversation may hold.
  std::optional<int64_t> context_length = {};
  // The last dimension of a KV cache that leaves it free.
  std::optional<int64_t> head_size = {};
  // A prompt is computed so many tokens at a time, which bounds the working memory.
  int64_t prompt_chunk = 512;
};

struct GenerateOptions {
  // The most new tokens.
  int64_t max_tokens;
  // One of these is the last token that is given.
  std::vector<int64_t> stop_tokens = {};

  // These four mean what they do in Hugging Face transformers, and apply in this order. Tokens are sampled if
  // `temperature`, `top_k`, `top_p` or `seed` is set, unless the temperature is 0. Otherwise decoding is greedy.
  double repetition_penalty = 1;
  std::optional<double> temperature = {};
  std::optional<int64_t> top_k = {};
  std::optional<double> top_p = {};
  // Without one, each generation draws other numbers.
  std::optional<uint64_t> seed = {};

  // As in RunOptions. The flag must outlive the Generation.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  const std::atomic<bool>* cancel = nullptr;
};

// New tokens, each computed only as it is asked for. It keeps alive all that it needs. Thread-safe.
class Generation {
 public:
  class Iterator {
   public:
    // NOLINTBEGIN(readability-identifier-naming): the names are the standard library's.
    using value_type = int64_t;
    using difference_type = std::ptrdiff_t;
    // NOLINTEND(readability-identifier-naming)

    explicit Iterator(Generation& generation) : generation_(&generation) {}

    int64_t operator*() const { return *Current(); }
    Iterator& operator++() {
      Current();
      is_computed_ = false;
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !Current(); }

   private:
    // Stepping computes nothing, so that a view such as `take` adds no token that nobody sees.
    const std::optional<int64_t>& Current() const {
      if (!is_computed_) token_ = generation_->Next();
      is_computed_ = true;
      return token_;
    }

    Generation* generation_;
    mutable std::optional<int64_t> token_;
    mutable bool is_computed_ = false;
  };

  // Nothing once it has ended. After an error nothing is lost, and it may be called again.
  std::optional<int64_t> Next();

  Iterator begin() { return Iterator(*this); }
  static std::default_sentinel_t end() { return {}; }

 private:
  friend class Conversation;
  struct State;

  explicit Generation(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

// A sequence of tokens and its KV cache. A copy is independent, and shares the cache until both go on. Calls from
// several threads take turns.
class Conversation {
 public:
  Conversation(const Conversation& other);
  Conversation(Conversation&&) noexcept = default;
  Conversation& operator=(const Conversation& other);
  Conversation& operator=(Conversation&&) noexcept = default;
  ~Conversation() = default;

  // Appends `token_ids`, which may be empty unless the conversation is, and then each token that the Generation gives.
  // If it throws, nothing has changed. An earlier Generation that has not ended throws from now on.
  Generation Generate(const std::vector<int64_t>& token_ids, const GenerateOptions& options);

  // Keeps the first `length` tokens. An earlier Generation that has not ended throws from now on.
  void Rewind(int64_t length);

  std::vector<int64_t> tokens() const;
  int64_t size() const;

 private:
  friend class Generation;
  friend class Generator;
  struct State;

  explicit Conversation(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

// A decoder-only language model, seen as token ids in and token ids out. It keeps no state, so any number of threads
// may call it at once. All Generators of one Predictor share its weights and what it has compiled.
class Generator {
 public:
  // Throws if it cannot tell what to feed to one of the model's inputs.
  explicit Generator(Predictor predictor, const GeneratorOptions& options = {});

  // Continues the prompt, independently of any other call.
  Generation Generate(const std::vector<int64_t>& token_ids, const GenerateOptions& options) const;

  Conversation NewConversation() const;

  // Those with which the model ends a text, for GenerateOptions::stop_tokens. Empty if no file names any.
  const std::vector<int64_t>& end_tokens() const;
  // Nothing if it is not known.
  std::optional<int64_t> context_length() const;
  std::optional<int64_t> vocabulary_size() const;

 private:
  friend class Conversation;
  struct Source;

  std::shared_ptr<const Source> source_;
};

}  // namespace caffe2_lite
