#include "caffe2_lite/execution/prepare_hook.h"

#include <utility>

namespace caffe2_lite {
namespace {

thread_local PrepareHook* current = nullptr;

}  // namespace

PrepareHook::PrepareHook() : outer_(std::exchange(current, this)) {}

PrepareHook::~PrepareHook() { current = outer_; }

PrepareHook* PrepareHook::Current() { return current; }

}  // namespace caffe2_lite
