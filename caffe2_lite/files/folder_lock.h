#pragma once

#include <filesystem>

namespace caffe2_lite {

// Makes those who write a model of several files into one folder take turns, across processes. Readers never wait for
// it. It is a hidden file, which only a killed process leaves behind, and then unlocked. On a file system without locks
// it does nothing.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace caffe2_lite
