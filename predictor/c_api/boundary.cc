#include "predictor/c_api/boundary.h"

#include <exception>
#include <new>
#include <stdexcept>

struct C2lError {
  int32_t code;
  std::string message;
};

namespace caffe2_lite::c_api {
namespace {

// It takes no memory to report. Only its address is used.
alignas(C2lError) constexpr char kOutOfMemory = 0;

C2lError* OutOfMemory() { return reinterpret_cast<C2lError*>(const_cast<char*>(&kOutOfMemory)); }

int32_t CodeOf(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidInput: return C2L_ERROR_INVALID_INPUT;
    case ErrorCode::kInvalidModel: return C2L_ERROR_INVALID_MODEL;
    case ErrorCode::kUnsupported: return C2L_ERROR_UNSUPPORTED;
    case ErrorCode::kResource: return C2L_ERROR_RESOURCE;
    case ErrorCode::kDeadline: return C2L_ERROR_DEADLINE;
    case ErrorCode::kCancelled: return C2L_ERROR_CANCELLED;
    case ErrorCode::kInternal: break;
  }
  return C2L_ERROR_INTERNAL;
}

}  // namespace

C2lError* CurrentError() noexcept try {
  try {
    throw;
  } catch (const Error& error) {
    return new C2lError{CodeOf(error.code()), error.what()};
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  } catch (const std::length_error&) {
    return OutOfMemory();
  } catch (const std::exception& error) {
    return new C2lError{C2L_ERROR_INTERNAL, std::string("internal error: ") + error.what()};
  } catch (...) {
    return new C2lError{C2L_ERROR_INTERNAL, "internal error: an exception of an unknown type"};
  }
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

extern "C" {

uint32_t c2l_api_version() { return C2L_API_VERSION; }
const char* c2l_version() { return C2L_VERSION; }

int32_t c2l_error_code(const C2lError* error) {
  if (error == OutOfMemory()) return C2L_ERROR_RESOURCE;
  return error != nullptr ? error->code : 0;
}

const char* c2l_error_message(const C2lError* error) {
  if (error == OutOfMemory()) return "out of memory";
  return error != nullptr ? error->message.c_str() : nullptr;
}

void c2l_error_free(C2lError* error) {
  if (error != OutOfMemory()) delete error;
}

}  // extern "C"
}  // namespace caffe2_lite::c_api
