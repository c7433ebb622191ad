// Files mapped into memory, and the weights that stay in them.
#pragma once

#include <filesystem>
#include <optional>

#include "caffe2_lite/base/memory.h"
#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

// The first `size` bytes of the file that is open as `descriptor`, read-only. Nothing if it cannot be mapped.
std::optional<SharedBytes> MapOpenFile(int descriptor, size_t size, const std::filesystem::path& path);

// If the bytes are part of a mapped file, takes their pages and those around them out of the process. They stay
// readable, and come back from the page cache or the disk when they are next read.
void ReleasePages(const SharedBytes& bytes);

// TensorFromBytes for a weight. A large one is deferred, at any alignment, and reading its elements leaves no page of a
// mapped file in the process. That reading throws if the file has been written to since it was mapped.
Tensor WeightFromBytes(DType dtype, Shape shape, const SharedBytes& bytes);

}  // namespace caffe2_lite
