#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "caffe2_lite/tensor.h"
#include "predictor/server/http/message.h"

namespace caffe2_lite::server {

struct OutputTensor {
  std::string_view name;
  Tensor tensor;
  bool is_binary;
};

// JSON has no numbers for "NaN", "Infinity" and "-Infinity", so they are strings. Throws if a tensor cannot be sent as
// it is asked for, or the pool has no room.
Response EncodeInferResponse(std::string_view model, int64_t version, const std::optional<std::string>& id,
                             std::span<const OutputTensor> outputs, MemoryPool& pool);

// The largest `count` elements, of each row or of the whole, as "VALUE:INDEX" or "VALUE:INDEX:LABEL". NaN comes last.
Tensor Classify(const Tensor& scores, int64_t count, bool by_rows, std::span<const std::string> labels,
                Reservation& memory);

}  // namespace caffe2_lite::server
