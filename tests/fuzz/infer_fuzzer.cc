// Decodes the body of an inference request, in which a zero byte parts the JSON from binary data. What it accepts must
// come back the same through a response, in both forms.
#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "predictor/server/protocol/infer_request.h"
#include "predictor/server/protocol/infer_response.h"
#include "tests/fuzz/harness/attempt.h"

namespace caffe2_lite::fuzz {
namespace {

using server::InferRequest;
using server::MemoryPool;

InferRequest Decode(std::string body, std::optional<size_t> json_length, MemoryPool& pool) {
  body.reserve(body.size() + server::kBodyPadding);
  return DecodeInferRequest({.body = std::move(body), .json_length = json_length}, pool);
}

server::Response Echo(const InferRequest& request, bool is_binary, MemoryPool& pool) {
  std::vector<server::OutputTensor> outputs;
  outputs.reserve(request.inputs.size());
  for (const auto& [name, tensor] : request.inputs) outputs.push_back({name, tensor, is_binary});
  return EncodeInferResponse("m", 1, std::nullopt, outputs, pool);
}

void CheckRoundTrip(const InferRequest& request, bool is_binary, MemoryPool& pool) {
  const server::Response response = Echo(request, is_binary, pool);
  std::string body = response.body;
  constexpr std::string_view kOutputs = R"("outputs")";
  body.replace(body.find(kOutputs), kOutputs.size(), R"( "inputs")");
  try {
    if (Echo(Decode(body, response.json_length, pool), is_binary, pool).body != response.body) std::abort();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kInvalidInput) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string body(AsText(data, size));
  const size_t json_length = std::min(body.find('\0'), body.size());
  body.erase(json_length, 1);
  MemoryPool pool(64 << 20);
  Attempt([&] {
    const InferRequest request = Decode(body, json_length, pool);
    for (const bool is_binary : {true, false}) CheckRoundTrip(request, is_binary, pool);
    server::Reservation scratch(pool);
    for (const auto& [_, tensor] : request.inputs)
      ReadThrough(server::Classify(tensor, 2, request.prefers_binary, {}, scratch));
  });
  if (pool.used() != 0) std::abort();
  return 0;
}

}  // namespace caffe2_lite::fuzz
