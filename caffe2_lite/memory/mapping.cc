#include "caffe2_lite/memory/mapping.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <system_error>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

// A fault maps the neighbours of its page too: 64 kB of them by default, and at most this many bytes.
constexpr uintptr_t kWidestFault = uintptr_t{2} << 20;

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

bool IsMapped(const SharedBytes& bytes) { return MappingOf(bytes) != nullptr; }

void ReleasePages(const SharedBytes& bytes) {
  const Mapping* mapping = MappingOf(bytes);
  if (mapping == nullptr) return;
  const auto start = reinterpret_cast<uintptr_t>(mapping->start);
  const auto first = reinterpret_cast<uintptr_t>(bytes.data.get());
  const uintptr_t begin = std::max(start, first / kWidestFault * kWidestFault);
  const uintptr_t end = std::min(start + mapping->size, ((first + bytes.size) / kWidestFault + 1) * kWidestFault);
  madvise(mapping->start + (begin - start), end - begin, MADV_DONTNEED);
}

void CopyAndRelease(const SharedBytes& bytes, void* to) {
  if (const Mapping* mapping = MappingOf(bytes)) mapping->CheckUnchanged();
  std::memcpy(to, bytes.data.get(), bytes.size);
  ReleasePages(bytes);
}

}  // namespace caffe2_lite
