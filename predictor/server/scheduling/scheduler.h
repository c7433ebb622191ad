// The queues, and the choice of what runs next. Thread-safe.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "predictor/server/scheduling/job.h"

namespace caffe2_lite::server {

// A job starts as soon as a slot is free, and is never held back to make a batch. Batches form by themselves from the
// jobs that arrive while all slots are busy.
class Scheduler {
 public:
  using Post = std::function<void(std::function<void()>)>;

  // At most `slots` batches run at once, of all models together. `post` gets a thread for one, and `run` answers its
  // jobs.
  Scheduler(int slots, Post post, std::function<void(const Batch&)> run);

  // These throw if the queue is full.
  static void CheckRoom(const ServedModel& model);
  void Submit(const std::shared_ptr<Job>& job);

  // Refuses the job if it is waiting. If it is running, it is cancelled, or left to its deadline.
  void Withdraw(const std::shared_ptr<Job>& job, bool is_gone);

 private:
  struct Lane {
    std::deque<std::shared_ptr<Job>> waiting;
    std::list<Batch> running;
  };

  // These three need the lock.
  void StartBatches();
  const Batch* TakeBatch();  // Null if none can start. It stays in its lane until it has finished.
  void Tidy(ServedModel& model);

  void Finish(const Batch& batch);

  const Post post_;
  const std::function<void(const Batch&)> run_;
  std::mutex mutex_;
  int free_slots_;
  std::set<const void*> running_sequences_;
  std::map<ServedModel*, Lane> lanes_;  // Of the models that have jobs, which keep them alive.
};

}  // namespace caffe2_lite::server
