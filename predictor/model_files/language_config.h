// What the files beside a language model say about it: the model builder's genai_config.json, and the config.json and
// generation_config.json of transformers.
//
// They are read as the model loads, since it needs no file afterwards. What they say then stays in the predict net's
// metadata, and so follows the model into a pickle, an archive or an export.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/net/net.h"
#include "predictor/model_files/model_source.h"

namespace caffe2_lite {

struct LanguageConfig {
  // The model's name for what genai_config.json lists under `key`, such as "input_ids". By default that is the key.
  std::string_view NameOf(std::string_view key) const;

  std::map<std::string, std::string, std::less<>> names;
  std::optional<int64_t> context_length;
  std::optional<int64_t> head_size;
  std::optional<int64_t> kv_heads;
  std::optional<int64_t> vocabulary_size;
  std::vector<int64_t> end_tokens;
  std::string problem;  // Why a file could not be read. That is no error until somebody needs it.
};

// It changes nothing unless the model takes integers and there are such files.
void AttachLanguageConfig(const ModelSource& source, Net& predict);

LanguageConfig LanguageConfigOf(const Net& predict);

}  // namespace caffe2_lite
