// Reads HTTP requests in a row, in pieces whose size the last byte gives, and decodes each as the server does.
#include <algorithm>
#include <cstdlib>
#include <string>

#include "predictor/server/http/request_reader.h"
#include "predictor/server/protocol/infer_request.h"
#include "predictor/server/protocol/route.h"
#include "tests/fuzz/harness/attempt.h"

namespace caffe2_lite::fuzz {
namespace {

constexpr size_t kMaxBody = 1 << 20;

void ReadRequests(std::string_view unsent, size_t piece, server::MemoryPool& pool) {
  for (std::string received; !unsent.empty() || !received.empty();) {
    server::RequestReader reader(kMaxBody, pool);
    while (received.erase(0, reader.Read(received)), !reader.is_done()) {
      if (unsent.empty()) return;
      received += unsent.substr(0, piece);
      unsent.remove_prefix(std::min(piece, unsent.size()));
    }
    const server::Request request = reader.Take();
    if (request.body.size() > kMaxBody) std::abort();
    if (server::FindRoute(request.method, request.target).endpoint == server::Endpoint::kInfer) {
      server::DecodeInferRequest(request, pool);
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return -1;
  server::MemoryPool pool(16 * kMaxBody);
  Attempt([&] {
    try {
      ReadRequests(AsText(data, size - 1), 1 + data[size - 1] * data[size - 1], pool);
    } catch (const server::Refusal& refusal) {
      Fail(refusal.what());
    }
  });
  if (pool.used() != 0) std::abort();
  return 0;
}

}  // namespace caffe2_lite::fuzz
