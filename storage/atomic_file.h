#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string_view>

namespace caffe2_lite {

// A file that appears whole or not at all. The bytes go to a temporary file beside it, which Commit renames and the
// destructor otherwise removes. Mappings of the old file stay valid. Every method throws if the system refuses.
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
  void Commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;  // Empty once committed.
  std::FILE* stream_ = nullptr;      // Null once finished.
  uint64_t size_ = 0;
};

void WriteFileAtomically(const std::filesystem::path& path, std::string_view bytes);

// With its parents, unless it exists. An empty path is the working folder.
void CreateFolder(const std::filesystem::path& folder);

}  // namespace caffe2_lite
