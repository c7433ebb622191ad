// Requests, responses and refusals, without the HTTP library's types.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "caffe2_lite/base/check.h"
#include "predictor/server/http/memory_pool.h"

namespace caffe2_lite::server {

using Clock = std::chrono::steady_clock;

enum class Status : uint16_t {
  kOk = 200,
  kBadRequest = 400,
  kForbidden = 403,
  kNotFound = 404,
  kMethodNotAllowed = 405,
  kRequestTimeout = 408,
  kBodyTooLarge = 413,
  kUnsupportedEncoding = 415,
  kHeaderTooLarge = 431,
  kInternalError = 500,
  kUnavailable = 503,
  kDeadlinePassed = 504,
};

// With binary tensors, this header field gives the length of the JSON that comes before them.
constexpr char kJsonLengthField[] = "Inference-Header-Content-Length";

// A request's body has this much spare capacity, so that a vectorised parser may read past its end.
constexpr size_t kBodyPadding = 64;

// A body beyond this size takes more than a moment to decode.
constexpr size_t kLargeBody = 256 << 10;

struct Request {
  std::string method = {};
  std::string target = {};  // As it was sent, with its escapes and its query.
  std::string body = {};    // Decompressed.
  std::optional<size_t> json_length = {};
  bool is_from_browser = false;
  Reservation memory = {};
};

struct Response {
  Status status = Status::kOk;
  std::string body = {};
  std::string_view content_type = "application/json";
  std::optional<size_t> json_length = {};
  Reservation memory = {};
};

// For a status that no ErrorCode stands for.
class Refusal : public std::runtime_error {
 public:
  template <class... Pieces>
  explicit Refusal(Status status, const Pieces&... pieces) : std::runtime_error(StrCat(pieces...)), status_(status) {}

  Status status() const { return status_; }

 private:
  Status status_;
};

// kInternal unless it is an Error, or memory has run out.
ErrorCode CodeOf(const std::exception& error);

// {"error": "..."}
Response ErrorResponse(Status status, std::string_view message);

// A fault of the server's own goes to the log, and the client learns only that there was one.
Response ErrorResponse(const std::exception& error);

}  // namespace caffe2_lite::server
