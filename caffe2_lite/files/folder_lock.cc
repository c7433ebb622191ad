#include "caffe2_lite/files/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "caffe2_lite/files/mapped_file.h"

namespace caffe2_lite {
namespace {

// A forked child shares the descriptor, so closing it would not be enough.
void Release(int descriptor) {
  flock(descriptor, LOCK_UN);
  close(descriptor);
}

}  // namespace

FolderLock::FolderLock(const std::filesystem::path& folder) : path_(folder / ".c2l-lock") {
  while (true) {
    constexpr int kFlags = O_CREAT | O_CLOEXEC | O_NOFOLLOW;
    descriptor_ = open(path_.c_str(), O_RDWR | kFlags, DEFFILEMODE);
    if (descriptor_ < 0 && errno == EACCES) descriptor_ = open(path_.c_str(), O_RDONLY | kFlags, DEFFILEMODE);
    if (descriptor_ < 0) FailOnFile("write into", folder.empty() ? "." : folder);
    while (flock(descriptor_, LOCK_EX) != 0) {
      if (errno != EINTR) return;
    }
    // The one before may have removed the file that we waited for.
    struct stat held = {};
    struct stat named = {};
    if (fstat(descriptor_, &held) != 0 || (stat(path_.c_str(), &named) == 0 && named.st_ino == held.st_ino)) return;
    Release(descriptor_);
  }
}

FolderLock::~FolderLock() {
  unlink(path_.c_str());
  Release(descriptor_);
}

}  // namespace caffe2_lite
