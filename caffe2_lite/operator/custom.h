// Operators that a plug-in or the program has added. They belong to the process, and stay until it ends.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "caffe2_lite/operator/schema.h"

namespace caffe2_lite {

// The second base of such an operator: what it tells the rewrites and the devices.
class CustomOperator {
 public:
  // Null for any other operator.
  static const CustomOperator* Of(const OperatorBase& op) { return dynamic_cast<const CustomOperator*>(&op); }

  virtual ~CustomOperator() = default;

  // Empty if it has none. `native` gives the cudaStream_t of a run.
  virtual Kernel CudaKernel(const PrepareContext& /*ctx*/, void* (* /*native*/)(const RunContext&)) const { return {}; }

  // See declare_copy and declare_layer in plugin_abi.h.
  struct Promises {
    std::vector<std::pair<size_t, size_t>> copies;  // An output, and the input that it equals.
    std::optional<size_t> bias_input;
  };
  Promises promises;
};

struct CustomDefinition {
  std::string domain;  // ONNX's own is "ai.onnx".
  std::string type;
  int64_t since_version;
  std::string source;  // For messages.
  Schema schema;       // Its type is "DOMAIN::TYPE".
};

// Adds all or, if one is defined already, none.
void AddCustomOperators(std::vector<CustomDefinition> definitions);

// The definition that serves this version of the domain, where 0 is the newest. Null if there is none.
const CustomDefinition* FindCustomOperator(std::string_view domain, std::string_view type, int64_t version);

// In the order in which they were added.
std::vector<const CustomDefinition*> CustomOperators();

// What to say of an operator that is not known.
std::string HowToSupply(std::string_view domain, std::string_view type);

// The host of plug-ins makes one of these at namespace scope.
struct PluginLoader {
  explicit PluginLoader(void (*load)(const std::filesystem::path&));
};

// Loads those that the process does not have yet.
void LoadPlugins(std::span<const std::filesystem::path> paths);

}  // namespace caffe2_lite
