// Files mapped into memory.
#pragma once

#include <filesystem>
#include <optional>

#include "caffe2_lite/memory/memory.h"

namespace caffe2_lite {

// The first `size` bytes of the file that is open as `descriptor`, read-only. Nothing if it cannot be mapped.
std::optional<SharedBytes> MapOpenFile(int descriptor, size_t size, const std::filesystem::path& path);

bool IsMapped(const SharedBytes& bytes);

// If the bytes are part of a mapped file, takes their pages and those around them out of the process. They stay
// readable, and come back from the page cache or the disk when they are next read.
void ReleasePages(const SharedBytes& bytes);

// Copies any bytes, and releases their pages. Throws if they are mapped and their file has been written to since.
void CopyAndRelease(const SharedBytes& bytes, void* to);

}  // namespace caffe2_lite
