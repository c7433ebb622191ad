// What each input and output of a language model is for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "caffe2_lite/tensor.h"
#include "predictor/calls/model.h"
#include "predictor/model_files/language_config.h"

namespace caffe2_lite {

struct DecoderPorts {
  enum class Role : uint8_t {
    kTokens,
    kMask,  // Over the cached tokens and the new.
    kPositions,
    kHasPast,  // It picks the branch of a merged decoder.
    kLogitsToKeep,
  };

  // Its elements lie along its last axis, and any other has the size 1.
  struct Input {
    std::string name;
    Role role;
    DType dtype;
    int rank;
  };

  struct Cache {
    std::string input;
    std::string output;
    DType dtype;
    Shape first_shape = {};
    std::optional<int> axis = {};  // That of the tokens. A state of a fixed size has none.
  };

  // Null if no input has the role.
  const Input* Find(Role role) const;

  std::vector<Input> inputs;
  std::vector<Cache> caches;
  bool takes_one_token = false;

  std::string logits;
  bool has_logits_for_each_token = true;
  std::optional<int64_t> vocabulary_size;
};

// Throws with the name of what it cannot make out.
DecoderPorts FindDecoderPorts(const Model& model, const LanguageConfig& config);

}  // namespace caffe2_lite
