// What every fuzz target asks of the engine: a result or an Error, promptly and within the limits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/blob.h"
#include "caffe2_lite/options.h"

namespace caffe2_lite::fuzz {

// One thread, and tight limits.
Options FuzzOptions(bool optimize);

// Runs `action` within those limits, and lets it fail with an Error. Any other exception ends the process, and so does
// using far more processor time than the limit allows.
void Attempt(FunctionRef<void()> action);

// Reads every element, so that a sanitizer sees a result that lies outside its memory.
void ReadThrough(const Blob& blob);

inline std::string_view AsText(const uint8_t* data, size_t size) { return {reinterpret_cast<const char*>(data), size}; }

}  // namespace caffe2_lite::fuzz
