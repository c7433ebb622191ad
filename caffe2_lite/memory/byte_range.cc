#include "caffe2_lite/memory/byte_range.h"

#include <algorithm>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {

ByteRange ByteRange::Slice(size_t offset, size_t count) const {
  if (source_ == nullptr) return bytes_.Slice(offset, count);
  C2L_CHECK(offset <= size() && count <= size() - offset, count, " bytes at offset ", offset, " lie outside the ",
            size(), " that are there");
  ByteRange part(source_, count);
  part.offset_ = offset_ + offset;
  return part;
}

void ByteRange::CopyTo(void* to) const {
  if (source_ != nullptr) return source_->Read(offset_, size(), to);
  std::copy_n(bytes_.data.get(), size(), static_cast<std::byte*>(to));
}

SharedBytes ByteRange::Load() const {
  if (source_ == nullptr) return bytes_;
  const std::shared_ptr<void> copy = AllocateHost(size());
  CopyTo(copy.get());
  return {std::static_pointer_cast<const std::byte>(copy), size()};
}

std::string ByteRange::Head(size_t count) const {
  std::string head(std::min(count, size()), '\0');
  Slice(0, head.size()).CopyTo(head.data());
  return head;
}

}  // namespace caffe2_lite
