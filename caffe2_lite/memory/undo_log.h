#pragma once

#include <cstddef>
#include <vector>

namespace caffe2_lite {

// What kernels have overwritten in a state. It is in force on the thread that made it, and unless it is committed its
// end puts the old bytes back. So it must end before the state's memory does.
class UndoLog {
 public:
  UndoLog();
  UndoLog(const UndoLog&) = delete;
  UndoLog& operator=(const UndoLog&) = delete;
  ~UndoLog();

  // A kernel calls this on its own thread, before it writes to these bytes.
  static void Save(void* address, size_t bytes);

  void Commit() { ranges_.clear(); }

 private:
  struct Range {
    void* address;
    size_t bytes;
    size_t offset;  // In `saved_`.
  };

  UndoLog* outer_;
  std::vector<Range> ranges_;
  std::vector<std::byte> saved_;
};

}  // namespace caffe2_lite
