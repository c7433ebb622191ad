#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "caffe2_lite/files/atomic_file.h"

namespace caffe2_lite {

// Writes a zip archive of stored entries whose data are aligned to kAlignment, so that a reader can map them. libzip
// gives no control over that. The same entries always give the same bytes. Nothing appears at the path before Commit.
class ZipWriter {
 public:
  explicit ZipWriter(const std::filesystem::path& path) : file_(path) {}

  // Adds an entry made of these pieces. Throws if the name is taken.
  void Add(const std::string& name, const std::vector<std::string_view>& pieces);
  bool Contains(const std::string& name) const { return names_.contains(name); }

  void Commit();

 private:
  AtomicFile file_;
  std::string directory_;
  std::unordered_set<std::string> names_;
};

}  // namespace caffe2_lite
