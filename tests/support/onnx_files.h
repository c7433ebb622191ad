// Files and archives for tests of model loading.
#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace caffe2_lite {

// An empty folder that is removed with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

  // Creates the folders on the way, and returns the file's path.
  std::filesystem::path Write(const std::string& name, const std::string& bytes) const;

 private:
  std::filesystem::path path_;
};

std::string ReadFile(const std::filesystem::path& path);

// Sorted, and with the hidden ones.
std::vector<std::string> FileNamesIn(const std::filesystem::path& folder);

// An archive that libzip has written, from names and contents.
std::string MakeZip(const std::vector<std::pair<std::string, std::string>>& entries, bool deflate = false);

// While one lives, writing a file beyond this size fails, as it would on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(size_t bytes);
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit();

 private:
  size_t previous_;
};

}  // namespace caffe2_lite
