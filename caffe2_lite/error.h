#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace caffe2_lite {

// Whose fault an error is. Only the first is the caller's, and so a service's client's.
enum class ErrorCode : uint8_t {
  kInvalidInput,  // An input, a name or an option of this call.
  kInvalidModel,  // The model is missing, damaged or inconsistent.
  kUnsupported,   // It may be valid, but the engine lacks an operator, an attribute, a type or a device.
  kResource,      // A limit was passed, or memory or the disk is full.
  kDeadline,      // The deadline or the time limit has passed.
  kCancelled,
  kInternal,  // A fault of the engine or of a device.
};

// As Python spells it, such as "invalid_input".
constexpr std::string_view ErrorCodeName(ErrorCode code) {
  constexpr std::string_view kNames[] = {"invalid_input", "invalid_model", "unsupported", "resource",
                                         "deadline",      "cancelled",     "internal"};
  return kNames[static_cast<int>(code)];
}

// What the engine throws. The message names the culprit.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ErrorCode code = ErrorCode::kInvalidInput)
      : std::runtime_error(message), code_(code) {}

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

// Thrown when a deadline or the time limit has passed, or a call was cancelled.
class Interrupted : public Error {
 public:
  explicit Interrupted(const std::string& message, ErrorCode code = ErrorCode::kCancelled) : Error(message, code) {}
};

}  // namespace caffe2_lite
