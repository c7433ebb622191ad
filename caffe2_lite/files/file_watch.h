// Reading files that others may be writing or replacing.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>

#include "caffe2_lite/base/function_ref.h"

namespace caffe2_lite {

// What was at a path at one moment: which file, in which state, or none. Links are followed.
class FileStamp {
 public:
  explicit FileStamp(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  bool exists() const { return status_.has_value(); }
  bool IsCurrent() const;

 private:
  std::filesystem::path path_;
  std::optional<struct stat> status_;
};

// Whether two results of stat are of one file, which nobody has written to in between. It may have been removed.
bool HaveSameContents(const struct stat& before, const struct stat& after);

// Runs `load`. If that throws an Error, and a FileStamp that it made is no longer current, it runs it again, up to a
// hundred times.
void RetryWhileFilesChange(FunctionRef<void()> load);

}  // namespace caffe2_lite
