#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string_view>

namespace caffe2_lite {

// A file that appears whole or not at all. The bytes go to a temporary file beside it, which Commit renames and the
// destructor otherwise removes. Whoever has the old file open keeps it. Every method throws if the system refuses.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void Write(std::string_view bytes);
  uint64_t size() const { return size_; }

  // Puts the bytes on the disk; nothing may be written afterwards. Of files that belong together, finish all before
  // committing any.
  void Finish();
  void Commit() { CommitAs(path_); }
  // Gives it another name in the same folder.
  void CommitAs(const std::filesystem::path& path);

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;  // Empty once committed.
  std::FILE* stream_ = nullptr;      // Null once finished.
  uint64_t size_ = 0;
};

void WriteFileAtomically(const std::filesystem::path& path, std::string_view bytes);

// These throw if the system refuses. A file that is not there needs no removing.
void RenameFile(const std::filesystem::path& from, const std::filesystem::path& to);
void RemoveFile(const std::filesystem::path& path);

// With its parents, unless it exists. An empty path is the working folder.
void CreateFolder(const std::filesystem::path& folder);

}  // namespace caffe2_lite
