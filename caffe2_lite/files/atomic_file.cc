#include "caffe2_lite/files/atomic_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/files/mapped_file.h"

namespace caffe2_lite {

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  struct stat old = {};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  C2L_CHECK(!replaces || S_ISREG(old.st_mode), "cannot write ", Quoted(path_.string()), ": it is ",
            S_ISDIR(old.st_mode) ? "a folder" : "not a regular file");
  for (int attempt = 0; stream_ == nullptr; ++attempt) {
    temporary_ = path_.parent_path() / StrCat(".c2l-", getpid(), "-", attempt, ".partial");
    stream_ = std::fopen(temporary_.c_str(), "wxe");
    if (stream_ == nullptr && errno != EEXIST) FailOnFile("write", path_);
  }
  if (replaces) fchmod(fileno(stream_), old.st_mode & ACCESSPERMS);  // Some file systems have no permissions.
}

AtomicFile::~AtomicFile() {
  if (stream_ != nullptr) std::fclose(stream_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::Write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), stream_) != bytes.size()) FailOnFile("write", path_);
  size_ += bytes.size();
}

void AtomicFile::Finish() {
  if (stream_ == nullptr) return;
  if (std::fflush(stream_) != 0 || fsync(fileno(stream_)) != 0) FailOnFile("write", path_);
  if (std::fclose(std::exchange(stream_, nullptr)) != 0) FailOnFile("write", path_);
}

void AtomicFile::CommitAs(const std::filesystem::path& path) {
  Finish();
  RenameFile(temporary_, path);
  temporary_.clear();
}

void WriteFileAtomically(const std::filesystem::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.Write(bytes);
  file.Commit();
}

void RenameFile(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) FailOnFile("write", to);
}

void RemoveFile(const std::filesystem::path& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) FailOnFile("remove", path);
}

void CreateFolder(const std::filesystem::path& folder) {
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  errno = error.value();
  if (error) FailOnFile("create the folder", folder);
}

}  // namespace caffe2_lite
