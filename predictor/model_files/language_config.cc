#include "predictor/model_files/language_config.h"

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/files/mapped_file.h"

namespace caffe2_lite {
namespace {

using Json = nlohmann::json;
using Keys = std::initializer_list<const char*>;

// The graph's property that holds the summary: a JSON object with the members of LanguageConfig that are known.
constexpr const char* kProperty = "caffe2_lite.language_config";
constexpr uint64_t kMaxFileBytes = 4 << 20;
constexpr int kMaxJsonDepth = 64;

Json Parse(std::string_view text) {
  return Json::parse(text, [](int depth, Json::parse_event_t /*event*/, const Json& /*parsed*/) {
    C2L_CHECK(depth <= kMaxJsonDepth, "it is nested too deeply");
    return true;
  });
}

// The first of these members that is there and not null, or else null.
const Json& Member(const Json& object, Keys keys) {
  static const Json* const null = new Json;
  for (const char* key : keys) {
    if (const auto found = object.find(key); found != object.end() && !found->is_null()) return *found;
  }
  return *null;
}

// Some models have a list or -1 where others have a size, and that tells nothing.
std::optional<int64_t> Size(const Json& object, Keys keys) {
  const Json& size = Member(object, keys);
  if (!size.is_number_integer() || size.get<int64_t>() <= 0) return {};
  return size.get<int64_t>();
}

void SetSize(Json& summary, const char* key, std::optional<int64_t> size) {
  if (size) summary[key] = *size;
}

void SummarizeEndTokens(const Json& config, Json& summary) {
  Json tokens = Json::array();
  // A number iterates as a list of itself.
  for (const Json& token : Member(config, {"eos_token_id"})) {
    C2L_CHECK(token.is_number_integer(), "eos_token_id must be an integer or a list of them");
    if (token.get<int64_t>() >= 0) tokens.push_back(token);
  }
  if (!tokens.empty()) summary["end_tokens"] = std::move(tokens);
}

void SummarizeTransformers(const Json& file, Json& summary) {
  const Json& config = file.contains("text_config") ? file["text_config"] : file;
  SummarizeEndTokens(config, summary);
  SummarizeEndTokens(file, summary);
  SetSize(summary, "context_length", Size(config, {"max_position_embeddings", "n_positions", "max_seq_len"}));
  SetSize(summary, "vocabulary_size", Size(config, {"vocab_size"}));
  SetSize(summary, "kv_heads", Size(config, {"num_key_value_heads", "num_attention_heads", "n_head"}));
  const std::optional<int64_t> width = Size(config, {"hidden_size", "n_embd"});
  const std::optional<int64_t> heads = Size(config, {"num_attention_heads", "n_head"});
  if (width && heads) summary["head_size"] = *width / *heads;
  SetSize(summary, "head_size", Size(config, {"head_dim"}));
}

void SummarizeGenAi(const Json& file, Json& summary) {
  const Json& model = Member(file, {"model"});
  const Json& decoder = Member(model, {"decoder"});
  SummarizeEndTokens(model, summary);
  SetSize(summary, "context_length", Size(model, {"context_length"}));
  SetSize(summary, "vocabulary_size", Size(model, {"vocab_size"}));
  SetSize(summary, "kv_heads", Size(decoder, {"num_key_value_heads"}));
  SetSize(summary, "head_size", Size(decoder, {"head_size"}));
  for (const char* side : {"inputs", "outputs"}) {
    for (const auto& [key, name] : Member(decoder, {side}).items()) {
      if (name.is_string()) summary["names"][key] = name;
    }
  }
}

struct ConfigFile {
  const char* name;
  void (*summarize)(const Json& file, Json& summary);
};

// A later one overrules an earlier.
constexpr ConfigFile kFiles[] = {{"config.json", SummarizeTransformers},
                                 {"generation_config.json", SummarizeEndTokens},
                                 {"genai_config.json", SummarizeGenAi}};

void Summarize(FileSet& files, Json& summary) {
  for (const auto& [name, summarize] : kFiles) {
    if (!files.Contains(name)) continue;
    const auto note = [&, file = name](const char* reason) {
      summary["problem"] = StrCat("cannot read the model's ", file, ": ", reason);
    };
    try {
      C2L_CHECK(files.Size(name) <= kMaxFileBytes, "it has more than ", kMaxFileBytes, " bytes");
      summarize(Parse(AsChars(files.Read(name))), summary);
    } catch (const Error& error) {
      note(error.what());
    } catch (const Json::exception& error) {
      note(error.what());
    }
  }
}

}  // namespace

std::string_view LanguageConfig::NameOf(std::string_view key) const {
  const auto found = names.find(key);
  return found != names.end() ? found->second : key;
}

void AttachLanguageConfig(const ModelSource& source, Net& predict) {
  const auto may_be_tokens = [](const ValueInfo& input) {
    return !input.has_default && (input.dtype == DType::kInt32 || input.dtype == DType::kInt64);
  };
  if (source.files == nullptr || std::ranges::none_of(predict.input_info, may_be_tokens)) return;
  Json summary = Json::object();
  Summarize(*source.files, summary);
  // The repositories on the Hugging Face hub keep their exports in a folder of this name, and the files above it.
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::absolute(source.path, ignored).lexically_normal().parent_path();
  if (summary.empty() && folder.filename() == "onnx" && std::filesystem::exists(folder.parent_path(), ignored))
    Summarize(*OpenFolder(folder.parent_path()), summary);
  if (summary.empty()) return;
  predict.metadata.graph_props[kProperty] =
      summary.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

LanguageConfig LanguageConfigOf(const Net& predict) try {
  const auto found = predict.metadata.graph_props.find(kProperty);
  if (found == predict.metadata.graph_props.end()) return {};
  const Json summary = Parse(found->second);
  LanguageConfig config = {.names = {},
                           .context_length = Size(summary, {"context_length"}),
                           .head_size = Size(summary, {"head_size"}),
                           .kv_heads = Size(summary, {"kv_heads"}),
                           .vocabulary_size = Size(summary, {"vocabulary_size"}),
                           .end_tokens = summary.value("end_tokens", std::vector<int64_t>()),
                           .problem = summary.value("problem", "")};
  for (const auto& [key, name] : Member(summary, {"names"}).items()) config.names[key] = name.get<std::string>();
  return config;
} catch (const Json::exception& error) {
  Fail(ErrorCode::kInvalidModel, "the graph's property ", Quoted(kProperty), " is damaged: ", error.what());
}

}  // namespace caffe2_lite
