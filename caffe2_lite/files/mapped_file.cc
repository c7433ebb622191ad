#include "caffe2_lite/files/mapped_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <ctime>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/files/file_watch.h"
#include "caffe2_lite/memory/mapping.h"

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// A model may have a file for each tensor, and a process may hold only so many mappings and descriptors. So a small
// file is read at once, and all but so many others are opened again for each read.
constexpr size_t kSmallestOpenFile = size_t{64} << 10;
constexpr int kMostOpenFiles = 64;

class Descriptor {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit Descriptor(const fs::path& path) : number_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (number_ < 0) FailOnFile("open", path);
    ++count;
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    close(number_);
    --count;
  }

  int number() const { return number_; }

  static inline std::atomic<int> count = 0;

 private:
  int number_;
};

// Files take their times from a clock that ticks every few milliseconds, so a second write within a tick leaves no
// trace. A time further ahead than any tick is from a file server's own clock.
void WaitForTickAfter(const timespec& change) {
  while (true) {
    timespec now = {};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    const std::chrono::duration<double> ahead =
        (change.tv_sec - now.tv_sec) * 1.0s + (change.tv_nsec - now.tv_nsec) * 1ns;
    if (ahead < 0ms || ahead > 20ms) return;
    std::this_thread::sleep_for(500us);
  }
}

class File final : public ByteSource {
 public:
  explicit File(fs::path path) : path_(std::move(path)), descriptor_(path_), status_(StatusOf(*descriptor_)) {
    C2L_CHECK(S_ISREG(status_.st_mode), Quoted(path_.string()), " is not a regular file");
    WaitForTickAfter(status_.st_ctim);
  }

  size_t size() const { return status_.st_size; }
  std::optional<SharedBytes> Map() const { return MapOpenFile(descriptor_->number(), size(), path_); }
  void Close() { descriptor_.reset(); }

  void Read(size_t offset, size_t count, void* to) const override {
    std::optional<Descriptor> reopened;
    const Descriptor& descriptor = descriptor_ ? *descriptor_ : reopened.emplace(path_);
    size_t done = 0;
    while (done < count) {
      const ssize_t got =
          pread(descriptor.number(), static_cast<char*>(to) + done, count - done, static_cast<off_t>(offset + done));
      if (got == 0) break;
      if (got < 0 && errno != EINTR) FailOnFile("read", path_);
      done += std::max<ssize_t>(got, 0);
    }
    // A write changes the file's times before its bytes.
    C2L_CHECK(done == count && HaveSameContents(status_, StatusOf(descriptor)), Quoted(path_.string()),
              " was written to while it was being read");
  }

 private:
  struct stat StatusOf(const Descriptor& descriptor) const {
    struct stat status = {};
    if (fstat(descriptor.number(), &status) != 0) FailOnFile("read", path_);
    return status;
  }

  fs::path path_;
  std::optional<Descriptor> descriptor_;
  struct stat status_;
};

}  // namespace

ByteRange OpenFile(const fs::path& path, FileAccess access) {
  const auto file = std::make_shared<File>(FileStamp(path).path());
  ByteRange bytes(file, file->size());
  if (file->size() < kSmallestOpenFile) return bytes.Load();
  if (access == FileAccess::kMap) {
    if (const std::optional<SharedBytes> mapped = file->Map()) return *mapped;
  }
  if (Descriptor::count > kMostOpenFiles) file->Close();
  return bytes;
}

SharedBytes LoadFile(const fs::path& path) {
  SharedBytes bytes;
  RetryWhileFilesChange([&] { bytes = OpenFile(path).Load(); });
  return bytes;
}

SharedBytes CopyBytes(std::string_view bytes) {
  const std::shared_ptr<void> copy = AllocateHost(bytes.size());
  std::ranges::copy(bytes, static_cast<char*>(copy.get()));
  return {std::static_pointer_cast<const std::byte>(copy), bytes.size()};
}

void FailOnFile(std::string_view action, const fs::path& path) {
  const int number = errno;
  const bool is_exhausted = number == EIO || number == ENOSPC || number == EDQUOT || number == EFBIG ||
                            number == ENOMEM || number == EMFILE || number == ENFILE;
  const std::string reason = std::generic_category().message(number);
  Fail(is_exhausted ? ErrorCode::kResource : ErrorCode::kInvalidInput, "cannot ", action, " ", Quoted(path.string()),
       ": ", reason);
}

}  // namespace caffe2_lite
