#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "caffe2_lite/memory/byte_range.h"

namespace caffe2_lite {

// Whether the bytes begin as a zip archive does.
bool IsZip(const ByteRange& bytes);

// A zip archive in memory or in a file. For one thread at a time.
class ZipReader {
 public:
  struct Entry {
    std::string name;
    uint64_t size;  // Once inflated. Check it before reading.
    uint64_t index;
  };

  // Throws if the archive is damaged or has two entries of one name.
  explicit ZipReader(ByteRange archive);
  ~ZipReader();

  // In the archive's order, without those that stand for folders.
  const std::vector<Entry>& entries() const { return entries_; }

  // A stored entry is a part of the archive, and any other is inflated. Throws if the checksum is wrong.
  ByteRange Open(const Entry& entry);
  SharedBytes Read(const Entry& entry) { return Open(entry).Load(); }

 private:
  class Archive;

  std::unique_ptr<Archive> archive_;
  std::vector<Entry> entries_;
};

}  // namespace caffe2_lite
