#include "caffe2_lite/generator.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/check.h"
#include "caffe2_lite/threads/mutex.h"
#include "predictor/generation/language_model.h"
#include "predictor/generation/token_sampler.h"
#include "predictor/generation/token_sequence.h"
#include "predictor/predictor_access.h"

namespace caffe2_lite {

struct Generator::Source {
  Predictor predictor;
  LanguageModel language_model;
};

struct Conversation::State {
  State(std::shared_ptr<const Generator::Source> source, TokenSequence sequence)
      : source(std::move(source)), sequence(std::move(sequence)) {}

  const std::shared_ptr<const Generator::Source> source;
  Mutex mutex;
  TokenSequence sequence;
  uint64_t turn = 0;  // Counts the calls that end a Generation.
};

struct Generation::State {
  explicit State(const GenerateOptions& options) : options(options), sampler(std::in_place, options) {}

  int64_t Next() {
    const std::scoped_lock lock(conversation->mutex);
    C2L_CHECK(conversation->turn == turn, "the conversation has been continued or rewound since this generation began");
    TokenSequence& sequence = conversation->sequence;
    const std::shared_ptr<const Model> model = PredictorAccess::ModelOf(conversation->source->predictor);
    const Tensor logits = sequence.NextLogits(*model, {.deadline = options.deadline, .cancel = options.cancel});
    const int64_t token = sampler->Choose(logits, sequence.tokens());
    sequence.Append({&token, 1});
    return token;
  }

  const GenerateOptions options;
  Mutex mutex;
  // These two are let go at the end, and with them a cache that nobody else holds.
  std::shared_ptr<Conversation::State> conversation;
  std::optional<TokenSampler> sampler;
  uint64_t turn = 0;
  int64_t given = 0;
};

Generation::Generation(std::shared_ptr<State> state) : state_(std::move(state)) {}

std::optional<int64_t> Generation::Next() try {
  State& state = *state_;
  const std::scoped_lock lock(state.mutex);
  if (state.conversation == nullptr) return {};
  const int64_t token = state.Next();
  if (++state.given == state.options.max_tokens || std::ranges::count(state.options.stop_tokens, token) > 0) {
    state.conversation = nullptr;
    state.sampler.reset();
  }
  return token;
} catch (const std::bad_alloc&) {
  RethrowForUser();
}

Conversation::Conversation(std::shared_ptr<State> state) : state_(std::move(state)) {}

Conversation::Conversation(const Conversation& other) {
  const std::scoped_lock lock(other.state_->mutex);
  state_ = std::make_shared<State>(other.state_->source, other.state_->sequence);
}

Conversation& Conversation::operator=(const Conversation& other) {
  if (this != &other) *this = Conversation(other);
  return *this;
}

Generation Conversation::Generate(const std::vector<int64_t>& token_ids, const GenerateOptions& options) {
  C2L_CHECK(options.max_tokens >= 0, "max_tokens is ", options.max_tokens, " but must not be negative");
  const LanguageModel& language_model = state_->source->language_model;
  language_model.CheckTokens(token_ids, "token_ids");
  language_model.CheckTokens(options.stop_tokens, "stop_tokens");
  auto generation = std::make_shared<Generation::State>(options);

  const std::scoped_lock lock(state_->mutex);
  const int64_t length = std::ssize(state_->sequence.tokens()) + std::ssize(token_ids);
  C2L_CHECK(length > 0, "the prompt is empty, but there must be at least one token to continue");
  language_model.CheckRoom(length, /*for_next=*/options.max_tokens > 0);
  state_->sequence.Append(token_ids);
  generation->turn = ++state_->turn;
  if (options.max_tokens > 0) generation->conversation = state_;
  return Generation(std::move(generation));
}

void Conversation::Rewind(int64_t length) {
  const std::scoped_lock lock(state_->mutex);
  C2L_CHECK(length >= 0 && length <= size(), "cannot rewind to ", length, " tokens: the conversation has ", size());
  WithinLimits(state_->source->predictor.options().limits, [&] { state_->sequence.Rewind(length); });
  ++state_->turn;
}

std::vector<int64_t> Conversation::tokens() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->sequence.tokens();
}

int64_t Conversation::size() const {
  const std::scoped_lock lock(state_->mutex);
  return std::ssize(state_->sequence.tokens());
}

Generator::Generator(Predictor predictor, const GeneratorOptions& options) {
  LanguageModel language_model = WithinLimits(
      predictor.options().limits, [&] { return LanguageModel(*PredictorAccess::ModelOf(predictor), options); });
  source_ = std::make_shared<const Source>(Source{std::move(predictor), std::move(language_model)});
}

Generation Generator::Generate(const std::vector<int64_t>& token_ids, const GenerateOptions& options) const {
  return NewConversation().Generate(token_ids, options);
}

Conversation Generator::NewConversation() const {
  return Conversation(std::make_shared<Conversation::State>(source_, TokenSequence(source_->language_model)));
}

const std::vector<int64_t>& Generator::end_tokens() const { return source_->language_model.end_tokens(); }
std::optional<int64_t> Generator::context_length() const { return source_->language_model.context_length(); }
std::optional<int64_t> Generator::vocabulary_size() const { return source_->language_model.vocabulary_size(); }

}  // namespace caffe2_lite
