#include "predictor/server/models/loader.h"

#include <utility>

#include "caffe2_lite/process.h"
#include "predictor/server/http/log.h"

namespace caffe2_lite::server {
namespace {

// Set only on a Loader's thread, so calls on the others are not interrupted.
thread_local const std::atomic<bool>* stop_flag = nullptr;

void InterruptIfStopping() {
  if (stop_flag != nullptr && *stop_flag) throw Interrupted("the server is stopping");
}

}  // namespace

Loader::Loader(std::chrono::microseconds interval, std::function<void()> tick)
    : interval_(interval), tick_(std::move(tick)), thread_([this] { Work(); }) {}

Loader::~Loader() {
  Stop();
  thread_.join();
}

void Loader::Add(std::function<void()> task) {
  constexpr size_t kMostTasks = 64;
  const std::scoped_lock lock(mutex_);
  C2L_CHECK(!is_stopping_, ErrorCode::kCancelled, "the server is stopping");
  C2L_CHECK(tasks_.size() < kMostTasks, ErrorCode::kResource, kMostTasks, " loads are waiting already");
  tasks_.push_back(std::move(task));
  changed_.notify_one();
}

void Loader::Stop() {
  const std::scoped_lock lock(mutex_);
  is_stopping_ = true;
  changed_.notify_one();
}

void Loader::Work() {
  using Clock = std::chrono::steady_clock;
  stop_flag = &is_stopping_;
  SetInterruptHandler(InterruptIfStopping);
  for (Clock::time_point next_tick = Clock::now() + interval_;;) {
    std::function<void()> task;
    {
      std::unique_lock lock(mutex_);
      changed_.wait_until(lock, next_tick, [&] { return is_stopping_ || !tasks_.empty(); });
      if (tasks_.empty() && is_stopping_) return;
      if (!tasks_.empty()) {
        task = std::move(tasks_.front());
        tasks_.pop_front();
      }
    }
    try {
      task ? task() : tick_();
    } catch (const std::exception& error) {
      Log("The repository could not be updated: ", error.what());
    }
    if (!task) next_tick = Clock::now() + interval_;
  }
}

}  // namespace caffe2_lite::server
