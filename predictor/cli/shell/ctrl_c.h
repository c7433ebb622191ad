#pragma once

#include <csignal>

namespace caffe2_lite::cli {

// While it lives, Ctrl-C does not end the process. It interrupts a load or a run, and makes a read fail.
class CatchesCtrlC {
 public:
  CatchesCtrlC();
  CatchesCtrlC(const CatchesCtrlC&) = delete;
  CatchesCtrlC& operator=(const CatchesCtrlC&) = delete;
  ~CatchesCtrlC();

 private:
  struct sigaction before_ = {};
};

}  // namespace caffe2_lite::cli
