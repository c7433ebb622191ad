#include "predictor/server/scheduling/scheduler.h"

#include <algorithm>
#include <utility>

namespace caffe2_lite::server {
namespace {

// A longer batch gains no throughput, and makes each of its requests wait for the others.
constexpr double kLongestBatchSeconds = 0.25;

// Moves the later jobs that can join the first one from the queue to the batch.
void Gather(std::deque<std::shared_ptr<Job>>& waiting, Batch& batch) {
  const Job& first = *batch[0];
  const double row_seconds = first.model->seconds_per_byte * InputBytes(first.call) / RowsOf(first.call);
  int64_t rows = RowsOf(first.call);
  std::erase_if(waiting, [&](const std::shared_ptr<Job>& job) {
    if (job->form != first.form) return false;
    const int64_t more = rows + RowsOf(job->call);
    if (more > first.model->settings().max_batch || more * row_seconds > kLongestBatchSeconds) return false;
    rows = more;
    batch.push_back(job);
    return true;
  });
}

}  // namespace

Scheduler::Scheduler(int slots, Post post, std::function<void(const Batch&)> run)
    : post_(std::move(post)), run_(std::move(run)), free_slots_(slots) {}

void Scheduler::CheckRoom(const ServedModel& model) {
  C2L_CHECK(model.statistics.waiting < model.settings().max_queue, ErrorCode::kResource, "the queue of ",
            Quoted(model.name), " is full, with ", model.settings().max_queue, " requests");
}

void Scheduler::Submit(const std::shared_ptr<Job>& job) {
  const std::scoped_lock lock(mutex_);
  CheckRoom(*job->model);
  job->enqueued = Clock::now();
  lanes_[job->model.get()].waiting.push_back(job);
  StartBatches();
  Tidy(*job->model);
}

void Scheduler::Withdraw(const std::shared_ptr<Job>& job, bool is_gone) {
  if (is_gone) job->is_cancelled = true;
  {
    const std::scoped_lock lock(mutex_);
    const auto lane = lanes_.find(job->model.get());
    if (lane == lanes_.end()) return;
    for (const Batch& batch : lane->second.running) {
      if (std::ranges::all_of(batch, &Job::is_cancelled)) batch[0]->is_batch_cancelled = true;
    }
    if (std::erase(lane->second.waiting, job) == 0) return;
    Tidy(*job->model);
  }
  if (is_gone) return job->Refuse(Failure::kCancelled, Error("the request was cancelled", ErrorCode::kCancelled));
  job->Refuse(Failure::kRejected,
              Error("the deadline has passed while the request was in the queue", ErrorCode::kDeadline));
}

void Scheduler::StartBatches() {
  while (free_slots_ > 0) {
    const Batch* const batch = TakeBatch();
    if (batch == nullptr) return;
    --free_slots_;
    post_([this, batch] {
      const auto finish = [&](Scheduler* self) { self->Finish(*batch); };
      const std::unique_ptr<Scheduler, decltype(finish)> finisher(this, finish);
      run_(*batch);
    });
  }
}

// The model with the fewest batches running comes first, so that a busy one does not starve the others.
const Batch* Scheduler::TakeBatch() {
  const auto can_start = [&](const std::shared_ptr<Job>& job) { return !running_sequences_.contains(job->sequence); };
  Lane* best = nullptr;
  std::deque<std::shared_ptr<Job>>::iterator first;
  for (auto& [model, lane] : lanes_) {
    if (std::ssize(lane.running) >= model->settings().concurrency) continue;
    const auto job = std::ranges::find_if(lane.waiting, can_start);
    if (job == lane.waiting.end()) continue;
    if (best != nullptr &&
        std::pair(best->running.size(), (*first)->enqueued) < std::pair(lane.running.size(), (*job)->enqueued))
      continue;
    best = &lane;
    first = job;
  }
  if (best == nullptr) return nullptr;

  Batch& batch = best->running.emplace_back(1, *first);
  best->waiting.erase(first);
  if (batch[0]->sequence != nullptr) running_sequences_.insert(batch[0]->sequence);
  if (!batch[0]->form.empty()) Gather(best->waiting, batch);
  Tidy(*batch[0]->model);
  return &batch;
}

void Scheduler::Tidy(ServedModel& model) {
  const Lane& lane = lanes_.at(&model);
  model.statistics.waiting = lane.waiting.size();
  if (lane.waiting.empty() && lane.running.empty()) lanes_.erase(&model);
}

void Scheduler::Finish(const Batch& batch) {
  std::list<Batch> finished;  // It is freed outside the lock, and a replaced model may go with it.
  const std::scoped_lock lock(mutex_);
  ++free_slots_;
  std::list<Batch>& running = lanes_.at(batch[0]->model.get()).running;
  finished.splice(finished.end(), running, std::ranges::find(running, batch));
  running_sequences_.erase(batch[0]->sequence);
  Tidy(*batch[0]->model);
  StartBatches();
}

}  // namespace caffe2_lite::server
