#include "predictor/generation/language_model.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/memory/growing_tensor.h"
#include "operators/common/converter.h"
#include "predictor/calls/stream_call.h"

namespace caffe2_lite {
namespace {

using Role = DecoderPorts::Role;

LanguageConfig ConfigOf(const Model& model, const GeneratorOptions& options) {
  const auto check = [](std::string_view name, std::optional<int64_t> value) {
    C2L_CHECK(value.value_or(1) > 0, name, " is ", *value, " but must be positive");
  };
  check("context_length", options.context_length);
  check("head_size", options.head_size);
  check("prompt_chunk", options.prompt_chunk);
  LanguageConfig config = LanguageConfigOf(model.nets().predict);
  C2L_CHECK(config.problem.empty() || options.context_length, ErrorCode::kInvalidModel, config.problem,
            "; mend the file and load the model again, or give context_length to do without it");
  if (options.context_length) config.context_length = options.context_length;
  if (options.head_size) config.head_size = options.head_size;
  return config;
}

const Op* ProducerOf(const Net& net, const std::string& name, std::string_view type) {
  const auto found = std::ranges::find(net.ops, std::vector{name}, &Op::outputs);
  return found != net.ops.end() && found->type == type ? &*found : nullptr;
}

// The builder writes LongRoPE as If(length > N). Taking any other such If for it would only cost time.
std::optional<int64_t> ShortContextOf(const Model& model) {
  for (const Op& op : model.nets().predict.ops) {
    const Op* const test = op.type == "If" ? ProducerOf(model.nets().predict, op.inputs[0], "GT") : nullptr;
    const Op* const bound =
        test != nullptr ? ProducerOf(model.nets().init, test->inputs[1], "GivenTensorFill") : nullptr;
    if (bound == nullptr) continue;
    const Tensor value = bound->args.GetTensor("values");
    if (value.dtype() == DType::kInt64 && value.size() == 1) return *value.data<int64_t>();
  }
  return {};
}

StreamWiring WiringOf(const DecoderPorts& ports, bool has_past) {
  std::vector<StreamWiring::Wire> wires;
  wires.reserve(ports.caches.size());
  for (const DecoderPorts::Cache& cache : ports.caches) wires.push_back({cache.output, cache.input});
  DecoderEdit edit = {.logits = ports.logits, .selects_last_token = ports.has_logits_for_each_token};
  if (const DecoderPorts::Input* flag = ports.Find(Role::kHasPast)) edit.known_flag = {flag->name, has_past};
  return {std::move(wires), std::move(edit)};
}

// The int64 elements of an input, as a list.
Tensor ElementsOf(Role role, std::span<const int64_t> tokens, int64_t cached) {
  const int64_t count = std::ssize(tokens);
  const bool is_one_number = role == Role::kHasPast || role == Role::kLogitsToKeep;
  Tensor list = Tensor::Uninitialized(DType::kInt64, {is_one_number         ? 1
                                                      : role == Role::kMask ? cached + count
                                                                            : count});
  int64_t* const to = list.mutable_data<int64_t>();
  switch (role) {
    case Role::kTokens: std::ranges::copy(tokens, to); break;
    case Role::kPositions: std::iota(to, to + count, cached); break;
    case Role::kHasPast: *to = cached > 0 ? 1 : 0; break;
    case Role::kMask:
    case Role::kLogitsToKeep: std::fill_n(to, list.size(), 1); break;
  }
  return list;
}

Tensor FeedFor(const DecoderPorts::Input& input, std::span<const int64_t> tokens, int64_t cached) {
  const Tensor list = ElementsOf(input.role, tokens, cached);
  Shape shape(input.rank, 1);
  if (!shape.empty()) shape.back() = list.size();
  return Converted(list.Reshaped(std::move(shape)), input.dtype);
}

}  // namespace

LanguageModel::LanguageModel(const Model& model, const GeneratorOptions& options)
    : config_(ConfigOf(model, options)),
      ports_(FindDecoderPorts(model, config_)),
      prompt_chunk_(options.prompt_chunk),
      short_context_(ShortContextOf(model)),
      first_wiring_(WiringOf(ports_, /*has_past=*/false)),
      later_wiring_(WiringOf(ports_, /*has_past=*/true)) {}

Tensor LanguageModel::Step(const Model& model, std::span<const int64_t> tokens, int64_t cached, BlobMap& cache,
                           const RunOptions& options) const {
  std::vector<NamedBlob> inputs;
  inputs.reserve(ports_.inputs.size());
  for (const DecoderPorts::Input& input : ports_.inputs) inputs.push_back({input.name, FeedFor(input, tokens, cached)});
  if (cached == 0) {
    for (const DecoderPorts::Cache& each : ports_.caches)
      inputs.push_back({each.input, Tensor(each.dtype, each.first_shape)});
  }
  try {
    Results results =
        RunWithState(model, cached == 0 ? first_wiring_ : later_wiring_, cache, inputs, options, /*only_tensors=*/true);
    return std::move(results.blobs[0]).tensor();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalidInput) throw;
    Fail("the model failed at a length of ", cached + std::ssize(tokens), " tokens",
         config_.context_length ? "" : ", which may pass its context length", ": ", error);
  }
}

std::span<const int64_t> LanguageModel::FirstChunk(std::span<const int64_t> tokens, int64_t cached) const {
  // Optimum traces the second branch of a merged decoder on one token, and so may leave out its causal mask.
  const bool is_merged = ports_.Find(Role::kHasPast) != nullptr;
  if (ports_.takes_one_token || (is_merged && cached > 0)) return tokens.first(1);
  if (ports_.caches.empty() || is_merged) return tokens;
  const int64_t count = std::min(std::ssize(tokens), prompt_chunk_);
  return tokens.first(Continues(cached + count, cached + std::ssize(tokens)) ? count : *short_context_ + 1 - cached);
}

bool LanguageModel::Continues(int64_t cached, int64_t length) const {
  return !short_context_ || (cached > *short_context_) == (length > *short_context_);
}

BlobMap LanguageModel::Shortened(const BlobMap& cache, int64_t cached, int64_t length) const {
  if (length == 0 || !Continues(length, cached)) return {};
  BlobMap shorter;
  for (const DecoderPorts::Cache& each : ports_.caches) {
    const Tensor& whole = cache.at(each.input).tensor();
    if (!each.axis || *each.axis >= whole.rank() || whole.shape()[*each.axis] != cached) return {};
    shorter.emplace(each.input, Shorten(whole, *each.axis, length));
  }
  return shorter;
}

void LanguageModel::CheckTokens(std::span<const int64_t> tokens, std::string_view name) const {
  const int64_t end = ports_.vocabulary_size.value_or(std::numeric_limits<int32_t>::max());
  for (size_t i = 0; i < tokens.size(); ++i) {
    C2L_CHECK(tokens[i] >= 0 && tokens[i] < end, name, "[", i, "] is ", tokens[i], ", which is outside the vocabulary",
              ports_.vocabulary_size ? StrCat(" of ", end, " tokens") : "");
  }
}

void LanguageModel::CheckRoom(int64_t length, bool for_next) const {
  if (!config_.context_length) return;
  const int64_t most = *config_.context_length;
  C2L_CHECK(length <= most, length, " tokens would pass the context length of ", most);
  C2L_CHECK(length < most || !for_next, "another token would pass the context length of ", most);
}

}  // namespace caffe2_lite
