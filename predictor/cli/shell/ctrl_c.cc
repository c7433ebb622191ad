#include "predictor/cli/shell/ctrl_c.h"

#include <atomic>

#include "caffe2_lite/error.h"
#include "caffe2_lite/process.h"

namespace caffe2_lite::cli {
namespace {

std::atomic<bool> was_pressed = false;

}  // namespace

CatchesCtrlC::CatchesCtrlC() {
  was_pressed = false;
  struct sigaction action = {};
  action.sa_handler = [](int) { was_pressed = true; };
  sigaction(SIGINT, &action, &before_);
  SetInterruptHandler([] {
    if (was_pressed) throw Interrupted("interrupted");
  });
}

CatchesCtrlC::~CatchesCtrlC() {
  SetInterruptHandler(nullptr);
  sigaction(SIGINT, &before_, nullptr);
}

}  // namespace caffe2_lite::cli
