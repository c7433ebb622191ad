// The body of POST /v2/models/NAME/infer, with the extensions for binary tensors, sequences and classification.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "caffe2_lite/tensor.h"
#include "predictor/server/http/message.h"

namespace caffe2_lite::server {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

struct RequestedOutput {
  std::string name;
  std::optional<bool> is_binary = {};
  int64_t classes = 0;  // Unless it is 0, the response has so many of the largest elements, as text.
};

// 42 and "42" are different sequences.
using SequenceId = std::variant<uint64_t, std::string>;

struct SequenceStep {
  SequenceId id;
  bool is_start = false;
  bool is_end = false;
};

struct InferRequest {
  std::optional<std::string> id;
  std::vector<NamedTensor> inputs;       // Sorted by name, each once.
  std::vector<RequestedOutput> outputs;  // Each once. Empty means all.
  bool prefers_binary = false;
  std::optional<SequenceStep> step;
  std::optional<std::chrono::microseconds> timeout;
  Reservation memory;  // For the tensors.
};

// It knows no model. Members and parameters that mean nothing here are passed over, as the protocol wants. Throws
// Error.
InferRequest DecodeInferRequest(const Request& request, MemoryPool& pool);

// The same for a body that is nothing but the elements of one input, or one string. `shape` may have one -1.
InferRequest DecodeRawRequest(std::string_view body, const std::string& name, DType dtype, Shape shape,
                              MemoryPool& pool);

}  // namespace caffe2_lite::server
