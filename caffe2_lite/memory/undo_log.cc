#include "caffe2_lite/memory/undo_log.h"

#include <cstring>
#include <ranges>
#include <utility>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

thread_local UndoLog* current = nullptr;

}  // namespace

UndoLog::UndoLog() : outer_(std::exchange(current, this)) {}

UndoLog::~UndoLog() {
  for (const Range& range : std::views::reverse(ranges_))
    std::memcpy(range.address, saved_.data() + range.offset, range.bytes);
  current = outer_;
}

void UndoLog::Save(void* address, size_t bytes) {
  UndoLog* const log = current;
  C2L_CHECK(log != nullptr, "a state may be overwritten only under an UndoLog");
  if (bytes == 0) return;
  const auto* const first = static_cast<const std::byte*>(address);
  const size_t offset = log->saved_.size();
  log->saved_.insert(log->saved_.end(), first, first + bytes);
  log->ranges_.push_back({address, bytes, offset});
}

}  // namespace caffe2_lite
