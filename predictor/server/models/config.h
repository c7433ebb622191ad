// What Triton's config.pbtxt says about a model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/tensor.h"
#include "predictor/server/models/settings.h"

namespace caffe2_lite::server {

constexpr std::string_view kConfigFile = "config.pbtxt";

// An input or an output, as clients see it. In a shape, -1 is a free size.
struct Port {
  std::string name;
  DType dtype = DType::kUndefined;
  std::optional<Shape> shape = {};        // With the batch axis. Absent if the rank is unknown.
  std::optional<Shape> model_shape = {};  // If the model sees it reshaped. The free sizes correspond in order.
  bool is_optional = false;
  std::string format = "FORMAT_NONE";  // Only clients read it.
  std::string label_file = {};
  std::vector<std::string> labels = {};
};

// An output that is fed to an input in the next request of a sequence.
struct CarriedState {
  std::string output;
  std::string input;
  DType dtype = DType::kUndefined;
  std::optional<Shape> first_shape = {};  // Of the zeros that it begins as, without the batch axis.
};

// An input by which the server tells the model where in its sequence a request stands.
struct ControlInput {
  enum class Kind : uint8_t { kStart, kReady, kEnd, kId };

  std::string name;
  Kind kind;
  Tensor false_and_true;  // For kId, only its type matters.
};

struct ModelConfig {
  ModelSettings settings;
  std::string model_file = {};

  // The listed versions are served, or else so many of the latest that load.
  std::optional<std::vector<int64_t>> listed_versions = {};
  size_t latest_versions = 1;

  // Unless it is 0, each port has a batch axis, and a request has at most so many rows.
  int64_t max_batch_size = 0;
  bool asks_for_batching = false;
  std::optional<bool> independent_rows = {};  // The owner's word, in place of a proof.
  std::vector<Port> inputs = {};
  std::vector<Port> outputs = {};  // If there are any, no other is served.

  bool needs_sequence = false;
  std::vector<CarriedState> states = {};
  std::vector<ControlInput> controls = {};

  // The settings that cannot change a result, and have no effect here.
  std::vector<std::string> ignored = {};
};

// Just the defaults if the folder has no such file. Throws for a setting that could change results and is not honoured.
ModelConfig ReadConfig(const std::filesystem::path& folder, std::string_view model_name, const ModelSettings& defaults);

}  // namespace caffe2_lite::server
