// The URLs of the Open Inference Protocol, and of Triton's extensions to it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace caffe2_lite::server {

enum class Endpoint : uint8_t {
  kLive,
  kReady,
  kServerMetadata,
  kMetrics,
  kAllStatistics,
  kIndex,
  kLoad,
  kUnload,
  kModelMetadata,
  kModelReady,
  kConfig,
  kStatistics,
  kInfer,
};

struct Route {
  Endpoint endpoint;
  std::string model = {};
  std::optional<std::string> version = {};
};

// Throws Refusal if there is no such endpoint, or it takes another method.
Route FindRoute(std::string_view method, std::string_view target);

}  // namespace caffe2_lite::server
