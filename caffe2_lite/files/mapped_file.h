#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "caffe2_lite/memory/byte_range.h"

namespace caffe2_lite {

enum class FileAccess : uint8_t {
  kRead,  // Each read gives what the file held when it was opened, or throws if it has been written to since.
  kMap,   // All but a small file is mapped, and so must not be written to while its bytes live.
};

// The contents of a regular file. Throws if it cannot be read.
ByteRange OpenFile(const std::filesystem::path& path, FileAccess access = FileAccess::kRead);

// The same as a copy in memory, aligned to kAlignment.
SharedBytes LoadFile(const std::filesystem::path& path);

// An aligned copy.
SharedBytes CopyBytes(std::string_view bytes);

inline std::string_view AsChars(const SharedBytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data.get()), bytes.size};
}

// Throws `cannot ACTION "PATH": ` and the reason that errno gives.
[[noreturn]] void FailOnFile(std::string_view action, const std::filesystem::path& path);

}  // namespace caffe2_lite
