#include "predictor/server/http/message.h"

#include <new>

#include "predictor/server/http/json.h"
#include "predictor/server/http/log.h"

namespace caffe2_lite::server {
namespace {

Status StatusOf(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidInput: return Status::kBadRequest;
    case ErrorCode::kResource:
    case ErrorCode::kCancelled: return Status::kUnavailable;
    case ErrorCode::kDeadline: return Status::kDeadlinePassed;
    default: return Status::kInternalError;
  }
}

}  // namespace

ErrorCode CodeOf(const std::exception& error) {
  if (const auto* coded = dynamic_cast<const Error*>(&error)) return coded->code();
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? ErrorCode::kResource : ErrorCode::kInternal;
}

Response ErrorResponse(Status status, std::string_view message) {
  constexpr size_t kLongest = 4096;  // A message may quote the request.
  return {status, ToText({{"error", message.substr(0, kLongest)}})};
}

Response ErrorResponse(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) return ErrorResponse(refusal->status(), error.what());
  const ErrorCode code = CodeOf(error);
  if (StatusOf(code) != Status::kInternalError) return ErrorResponse(StatusOf(code), error.what());
  Log("A request failed: ", error.what());
  return ErrorResponse(Status::kInternalError,
                       StrCat("the server failed with the code ", ErrorCodeName(code), "; its log has the cause"));
}

}  // namespace caffe2_lite::server
