#include "caffe2_lite/base/mapping.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <system_error>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/deferred_tensor.h"
#include "caffe2_lite/base/raw_tensor.h"

namespace caffe2_lite {
namespace {

// A fault maps the neighbours of its page too: 64 kB of them by default, and at most this many bytes.
constexpr uintptr_t kWidestFault = uintptr_t{2} << 20;

// So a smaller weight costs less as a copy than where it lies.
constexpr size_t kSmallestDeferredWeight = size_t{16} << 10;

// The deleter of a mapped file's bytes, by which any slice of them finds the whole.
struct Mapping {
  void operator()(const std::byte* /*data*/) const { munmap(start, size); }

  // A file that was renamed over, or removed, lives on as it was.
  void CheckUnchanged() const {
    struct stat now = {};
    if (stat(path.c_str(), &now) != 0 || now.st_dev != status.st_dev || now.st_ino != status.st_ino) return;
    C2L_CHECK(now.st_size == status.st_size && now.st_mtim.tv_sec == status.st_mtim.tv_sec &&
                  now.st_mtim.tv_nsec == status.st_mtim.tv_nsec,
              Quoted(path), " has been written to since the model was loaded from it; load the model again");
  }

  std::byte* start;
  size_t size;
  std::string path;
  struct stat status;
};

const Mapping* MappingOf(const SharedBytes& bytes) { return std::get_deleter<Mapping>(bytes.data); }

void CopyOut(const SharedBytes& bytes, void* to) {
  if (const Mapping* mapping = MappingOf(bytes)) mapping->CheckUnchanged();
  std::memcpy(to, bytes.data.get(), bytes.size);
  ReleasePages(bytes);
}

}  // namespace

std::optional<SharedBytes> MapOpenFile(int descriptor, size_t size, const std::filesystem::path& path) {
  std::error_code ignored;
  Mapping mapping = {nullptr, size, std::filesystem::absolute(path, ignored), {}};
  if (fstat(descriptor, &mapping.status) != 0) return {};
  void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) return {};
  mapping.start = static_cast<std::byte*>(start);
  return SharedBytes{{mapping.start, mapping}, size};
}

void ReleasePages(const SharedBytes& bytes) {
  const Mapping* mapping = MappingOf(bytes);
  if (mapping == nullptr) return;
  const auto start = reinterpret_cast<uintptr_t>(mapping->start);
  const auto first = reinterpret_cast<uintptr_t>(bytes.data.get());
  const uintptr_t begin = std::max(start, first / kWidestFault * kWidestFault);
  const uintptr_t end = std::min(start + mapping->size, ((first + bytes.size) / kWidestFault + 1) * kWidestFault);
  madvise(mapping->start + (begin - start), end - begin, MADV_DONTNEED);
}

Tensor WeightFromBytes(DType dtype, Shape shape, const SharedBytes& bytes) {
  if (dtype == DType::kBool || bytes.size < kSmallestDeferredWeight) {
    const Tensor tensor = TensorFromBytes(dtype, std::move(shape), bytes);
    return tensor.raw_data() == bytes.data.get() && MappingOf(bytes) != nullptr ? tensor.Clone() : tensor;
  }
  CheckByteCount(dtype, shape, bytes.size);
  const auto read = [bytes, width = DTypeSize(dtype)](int64_t first, int64_t count, void* to) {
    CopyOut(bytes.Slice(first * width, count * width), to);
  };
  return DeferredTensor(dtype, std::move(shape), read, bytes.data.get());
}

}  // namespace caffe2_lite
