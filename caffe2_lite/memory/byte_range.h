#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "caffe2_lite/memory/memory.h"

namespace caffe2_lite {

// Bytes that are not in memory, such as those of an open file. Any number of threads may read at once.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Gives the same bytes every time, or throws.
  virtual void Read(size_t offset, size_t count, void* to) const = 0;
};

// Bytes in memory, or a part of a ByteSource that has not been read yet. It keeps either alive.
class ByteRange {
 public:
  ByteRange() = default;
  ByteRange(SharedBytes bytes) : bytes_(std::move(bytes)) {}  // NOLINT(google-explicit-constructor)
  ByteRange(std::shared_ptr<const ByteSource> source, size_t size) : bytes_{{}, size}, source_(std::move(source)) {}

  size_t size() const { return bytes_.size; }
  // Null if they must be read.
  const SharedBytes* in_memory() const { return source_ == nullptr ? &bytes_ : nullptr; }

  // Throws if the range is not inside.
  ByteRange Slice(size_t offset, size_t count) const;

  void CopyTo(void* to) const;
  // Those in memory where they are, and any others as an aligned copy.
  SharedBytes Load() const;
  // The first `count` bytes, or all if there are fewer.
  std::string Head(size_t count) const;

 private:
  SharedBytes bytes_;  // With a source, only the size.
  std::shared_ptr<const ByteSource> source_;
  size_t offset_ = 0;  // In the source.
};

}  // namespace caffe2_lite
