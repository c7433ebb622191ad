#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "caffe2_lite/base/memory.h"

namespace caffe2_lite {

// The contents of a regular file, aligned to kAlignment. All but a small file is mapped, and so must not be overwritten
// in place while the bytes live. Throws if it cannot be read.
SharedBytes MapFile(const std::filesystem::path& path);

// An aligned copy.
SharedBytes CopyBytes(std::string_view bytes);

inline std::string_view AsChars(const SharedBytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data.get()), bytes.size};
}

// Throws `cannot ACTION "PATH": ` and the reason that errno gives.
[[noreturn]] void FailOnFile(std::string_view action, const std::filesystem::path& path);

}  // namespace caffe2_lite
