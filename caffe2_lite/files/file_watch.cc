#include "caffe2_lite/files/file_watch.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

constexpr int kMostAttempts = 100;

// Collects the stamps that its thread makes while it lives.
struct Watch {
  Watch() : outer(std::exchange(current, this)) {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { current = outer; }

  static inline thread_local Watch* current = nullptr;

  Watch* outer;
  std::vector<FileStamp> stamps;
};

std::optional<struct stat> StatusAt(const std::filesystem::path& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

bool AreEqual(const timespec& a, const timespec& b) { return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec; }

}  // namespace

FileStamp::FileStamp(std::filesystem::path path) : path_(std::move(path)), status_(StatusAt(path_)) {
  if (Watch::current != nullptr) Watch::current->stamps.push_back(*this);
}

bool FileStamp::IsCurrent() const {
  const std::optional<struct stat> now = StatusAt(path_);
  return status_ && now ? HaveSameContents(*status_, *now) : !status_ && !now;
}

// A writer can put the time of modification back, as `cp -p` does, but not the time of change. That one also moves when
// the file gains or loses a name.
bool HaveSameContents(const struct stat& before, const struct stat& after) {
  return before.st_dev == after.st_dev && before.st_ino == after.st_ino && before.st_size == after.st_size &&
         AreEqual(before.st_mtim, after.st_mtim) &&
         (AreEqual(before.st_ctim, after.st_ctim) || before.st_nlink != after.st_nlink);
}

void RetryWhileFilesChange(FunctionRef<void()> load) {
  for (int attempt = 1;; ++attempt) {
    Watch watch;
    try {
      load();
      if (watch.outer != nullptr) std::ranges::move(watch.stamps, std::back_inserter(watch.outer->stamps));
      return;
    } catch (const Error&) {
      if (attempt == kMostAttempts || std::ranges::all_of(watch.stamps, &FileStamp::IsCurrent)) throw;
    }
    CheckInterrupt();
  }
}

}  // namespace caffe2_lite
