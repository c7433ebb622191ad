#include "predictor/generation/decoder_ports.h"

#include <algorithm>
#include <array>
#include <deque>
#include <string_view>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/base/value_infos.h"
#include "operators/common/type_argument.h"

namespace caffe2_lite {
namespace {

using namespace std::string_view_literals;
using Role = DecoderPorts::Role;
using Ports = std::vector<const ValueInfo*>;

constexpr TypeSet kTokenTypes = {DType::kInt32, DType::kInt64};

// The names that exporters and their users give to inputs.
constexpr std::pair<std::string_view, Role> kUsualInputs[] = {
    {"input_ids", Role::kTokens},
    {"attention_mask", Role::kMask},
    {"mask", Role::kMask},
    {"position_ids", Role::kPositions},
    {"positions", Role::kPositions},
    {"cache_position", Role::kPositions},
    {"input_pos", Role::kPositions},
    {"use_cache_branch", Role::kHasPast},
    {"num_logits_to_keep", Role::kLogitsToKeep},
};
// The start of a cache's name as an input, and as an output.
constexpr std::pair<std::string_view, std::string_view> kUsualCaches[] = {
    {"past_key_values", "present"}, {"past", "present"}, {"past", "new"}};
// Any other input is taken for a cache only if its name has one of these.
constexpr std::array kCacheWords = {"past"sv, "cache"sv, "kv"sv, "key"sv, "value"sv};

[[noreturn]] void Refuse(const ValueInfo& input, std::string_view reason) {
  Fail(ErrorCode::kUnsupported, "the Generator cannot feed the input ", Quoted(input.name), ", which is ",
       Describe(input), ": ", reason);
}

// Removes the port of this name from the list. Null if there is none.
const ValueInfo* Take(Ports& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &ValueInfo::name);
  if (found == ports.end()) return nullptr;
  const ValueInfo* const port = *found;
  ports.erase(found);
  return port;
}

// If `name` fits `from`, then `to` with the same text for its "%d". A pattern without one ends in it.
std::optional<std::string> Renamed(std::string_view name, std::string_view from, std::string_view to) {
  const auto halves = [](std::string_view pattern) {
    const size_t gap = std::min(pattern.find("%d"), pattern.size());
    return std::pair(pattern.substr(0, gap), pattern.substr(std::min(gap + 2, pattern.size())));
  };
  const auto [start, end] = halves(from);
  if (name.size() < start.size() + end.size() || !name.starts_with(start) || !name.ends_with(end)) return {};
  const std::string_view middle = name.substr(start.size(), name.size() - start.size() - end.size());
  return StrCat(halves(to).first, middle, halves(to).second);
}

class PortFinder {
 public:
  PortFinder(const Model& model, const LanguageConfig& config) : model_(model), config_(config) {
    for (const ValueInfo& input : model.signature().inputs()) {
      if (!input.has_default) inputs_.push_back(&input);
    }
    for (const ValueInfo& output : model.signature().outputs()) outputs_.push_back(&output);
  }

  DecoderPorts Find() && {
    AddNamedInputs();
    AddTokensByType();
    const ValueInfo* logits = Take(outputs_, config_.NameOf("logits"));
    AddNamedCaches();
    if (logits == nullptr && !outputs_.empty()) logits = Take(outputs_, outputs_.front()->name);
    AddCachesByDataFlow();
    for (const ValueInfo* input : inputs_) {
      if (!input->is_optional)
        Refuse(*input, "it is no token ids, attention mask or positions, nor a KV cache that an output continues");
    }
    C2L_CHECK(logits != nullptr, ErrorCode::kUnsupported, "the model has no output of logits");
    SetLogits(*logits);
    CheckLengthsAreFree();
    return std::move(ports_);
  }

 private:
  void AddInput(const ValueInfo& input, Role role) {
    if (!HasTypeAndRank(input)) Refuse(input, "it needs a declared type and rank");
    const int rank = static_cast<int>(input.shape->size());
    const bool is_one_number = role == Role::kHasPast || role == Role::kLogitsToKeep;
    if (is_one_number ? rank > 1 : rank < 1 || rank > 2)
      Refuse(input, is_one_number ? "it must be one number" : "it must have the shape [batch,tokens] or [tokens]");
    if (rank == 2 && input.shape->front().size.value_or(1) != 1) Refuse(input, "it must take a batch of 1");
    if (role == Role::kTokens && !kTokenTypes.Contains(input.dtype)) Refuse(input, "token ids must be int32 or int64");
    ports_.inputs.push_back({input.name, role, input.dtype, rank});
  }

  void AddNamedInputs() {
    for (const auto& [name, role] : kUsualInputs) {
      if (const ValueInfo* input = Take(inputs_, config_.NameOf(name))) AddInput(*input, role);
    }
  }

  // Token ids of any other name are the first input of integers.
  void AddTokensByType() {
    if (ports_.Find(Role::kTokens) != nullptr) return;
    const auto found =
        std::ranges::find_if(inputs_, [](const auto* input) { return kTokenTypes.Contains(input->dtype); });
    if (found != inputs_.end()) return AddInput(*Take(inputs_, (*found)->name), Role::kTokens);
    if (!inputs_.empty()) Refuse(*inputs_.front(), "a language model takes token ids, as int32 or int64");
    Fail(ErrorCode::kUnsupported, "the model has no input of token ids");
  }

  void AddNamedCaches() {
    std::vector<std::pair<std::string_view, std::string_view>> patterns = {
        {config_.NameOf("past_key_names"), config_.NameOf("present_key_names")},
        {config_.NameOf("past_value_names"), config_.NameOf("present_value_names")},
        {config_.NameOf("past_names"), config_.NameOf("present_names")}};
    patterns.insert(patterns.end(), std::begin(kUsualCaches), std::end(kUsualCaches));
    for (const auto& [past, present] : patterns) {
      for (const ValueInfo* input : Ports(inputs_)) {
        const std::optional<std::string> name = Renamed(input->name, past, present);
        if (const ValueInfo* output = name ? Take(outputs_, *name) : nullptr) AddCache(*input, *output);
      }
    }
  }

  // An exporter makes up the names of outputs that its user did not name, and their order need not be the inputs'.
  void AddCachesByDataFlow() {
    if (inputs_.empty()) return;
    NameMap<const Op*> producers;
    for (const Op& op : model_.nets().predict.ops) {
      for (const std::string& name : op.outputs) producers[name] = &op;
    }
    for (const ValueInfo* output : outputs_) {
      if (const ValueInfo* input = NearestCache(*output, producers)) AddCache(*input, *output);
    }
  }

  // Of the caches that have no output yet, the one from which the fewest operators lead to this output.
  const ValueInfo* NearestCache(const ValueInfo& output, const NameMap<const Op*>& producers) const {
    const auto fits = [&](const ValueInfo& input) {
      const auto has = [&](std::string_view word) { return input.name.find(word) != std::string::npos; };
      return std::ranges::any_of(kCacheWords, has) && input.dtype == output.dtype &&
             (!input.shape || !output.shape || input.shape->size() == output.shape->size());
    };
    NameSet seen;
    for (std::deque<std::string> names = {output.name}; !names.empty(); names.pop_front()) {
      const auto input = std::ranges::find(inputs_, names.front(), &ValueInfo::name);
      if (input != inputs_.end() && fits(**input)) return *input;
      const Op* const* const producer = producers.Find(names.front());
      if (producer == nullptr) continue;
      for (std::string& name : ReadNames(**producer)) {
        if (seen.Insert(name)) names.push_back(std::move(name));
      }
    }
    return nullptr;
  }

  // The tokens lie along the last axis but one, as in [batch,heads,tokens,head size], or else along the last that is
  // free. The batch is the first that is free, unless the model fixes it.
  void AddCache(const ValueInfo& input, const ValueInfo& output) {
    Take(inputs_, input.name);
    if (!HasTypeAndRank(input)) Refuse(input, "it needs a declared type and rank");
    const int rank = static_cast<int>(input.shape->size());
    std::vector<int> free;
    for (int axis = 0; axis < rank; ++axis) {
      if (!(*input.shape)[axis].size) free.push_back(axis);
    }
    DecoderPorts::Cache cache = {input.name, output.name, input.dtype, ShapeOf(input, {})};
    if (!free.empty() && !IsOnlyTheBatch(input, free)) {
      cache.axis = std::ranges::count(free, rank - 2) > 0 && rank > 2 ? rank - 2 : free.back();
      cache.first_shape[*cache.axis] = 0;
    }
    for (const int axis : free) {
      if (axis == cache.axis || (axis == free.front() && axis < cache.axis.value_or(rank))) continue;
      const bool is_head_size = axis == rank - 1;
      const std::optional<int64_t> size = is_head_size ? config_.head_size : config_.kv_heads;
      if (!size)
        Refuse(input, is_head_size ? "its head size is free, and no genai_config.json or config.json lay beside the "
                                     "model to tell it; give head_size"
                                   : "its number of heads is free, and no config.json lay beside the model to tell it");
      cache.first_shape[axis] = *size;
    }
    ports_.caches.push_back(std::move(cache));
  }

  bool IsOnlyTheBatch(const ValueInfo& cache, const std::vector<int>& free) const {
    const std::vector<Dimension>& tokens = DeclaredShape(*ports_.Find(Role::kTokens));
    return free.size() == 1 && tokens.size() == 2 && !tokens[0].size &&
           (free[0] == 0 || (!tokens[0].symbol.empty() && (*cache.shape)[free[0]] == tokens[0]));
  }

  const std::vector<Dimension>& DeclaredShape(const DecoderPorts::Input& input) const {
    return *model_.signature().FindInput(input.name)->shape;
  }

  void SetLogits(const ValueInfo& declared) {
    const auto width = [](const ValueInfo& info) {
      return info.shape && !info.shape->empty() ? info.shape->back().size : std::nullopt;
    };
    const bool may_be_real = declared.dtype == DType::kUndefined || kRealTypes.Contains(declared.dtype);
    C2L_CHECK(declared.kind == Blob::Kind::kTensor && may_be_real && declared.name != "last_hidden_state",
              ErrorCode::kUnsupported, "the model has no output of logits: the first is ", Quoted(declared.name),
              ", which is ", Describe(declared));
    const ValueInfo& known = width(declared) ? declared : *model_.Expected(declared.name);
    ports_.logits = declared.name;
    ports_.has_logits_for_each_token = !known.shape || known.shape->size() > 1;
    ports_.vocabulary_size = width(known) ? width(known) : config_.vocabulary_size;
  }

  // With a cache, a model that takes one token at a time can still read a prompt.
  void CheckLengthsAreFree() {
    for (const DecoderPorts::Input& input : ports_.inputs) {
      if (input.role == Role::kHasPast || input.role == Role::kLogitsToKeep) continue;
      const std::optional<int64_t> length = DeclaredShape(input).back().size;
      if (!length) continue;
      if (length != 1 || input.role == Role::kMask || ports_.caches.empty())
        Refuse(*model_.signature().FindInput(input.name), "the number of tokens must be a free dimension");
      ports_.takes_one_token = true;
    }
  }

  const Model& model_;
  const LanguageConfig& config_;
  Ports inputs_;  // These two have what is not yet accounted for.
  Ports outputs_;
  DecoderPorts ports_;
};

}  // namespace

const DecoderPorts::Input* DecoderPorts::Find(Role role) const {
  const auto found = std::ranges::find(inputs, role, &Input::role);
  return found != inputs.end() ? &*found : nullptr;
}

DecoderPorts FindDecoderPorts(const Model& model, const LanguageConfig& config) {
  return PortFinder(model, config).Find();
}

}  // namespace caffe2_lite
