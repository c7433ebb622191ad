#include "predictor/server/inference.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/machine.h"

namespace caffe2_lite::server {

Inference::Inference(const Repository& repository, Sequences& sequences, MemoryPool& requests, MemoryPool& responses,
                     int slots, Scheduler::Post post)
    : repository_(repository),
      sequences_(sequences),
      requests_(requests),
      call_memory_(AvailableMemory() / 8 / slots, AvailableMemory() / 2),
      executor_(responses, call_memory_),
      scheduler_(slots, std::move(post), [this](const Batch& batch) { executor_.Run(batch); }) {}

Pending Inference::Begin(const std::string& name, std::optional<int64_t> version, const Request& request,
                         const Reply& reply) {
  const auto job = std::make_shared<Job>();
  job->arrival = Clock::now();
  job->reply = reply;
  job->model = FindModel(name, version);
  try {
    if (request.body.size() > kLargeBody) Scheduler::CheckRoom(*job->model);  // Before it is decoded for nothing.
    job->request = request.json_length == 0 ? job->model->interface.ReadRaw(request.body, requests_)
                                            : DecodeInferRequest(request, requests_);
    // Only a sequence that is open may use a version that has been replaced.
    if (version && (!job->request.step || job->request.step->is_start)) repository_.Find(name, version);
    job->request.step ? SubmitStep(job, version) : Submit(job);
  } catch (const std::exception& error) {
    job->Refuse(CodeOf(error) == ErrorCode::kResource ? Failure::kRejected : Failure::kOther, error);
    return {};
  }
  return {job->latest_start, [this, weak = std::weak_ptr(job)](bool is_gone) {
            if (const std::shared_ptr<Job> living = weak.lock()) scheduler_.Withdraw(living, is_gone);
          }};
}

std::shared_ptr<ServedModel> Inference::FindModel(const std::string& name, std::optional<int64_t> version) const try {
  return repository_.Find(name, version).back();
} catch (const Refusal&) {
  std::shared_ptr<ServedModel> replaced = version ? sequences_.FindModel(name, *version) : nullptr;
  if (replaced == nullptr) throw;
  return replaced;
}

void Inference::SubmitStep(const std::shared_ptr<Job>& job, std::optional<int64_t> version) {
  const std::scoped_lock lock(step_order_);
  job->turn = sequences_.Join(job->model, *job->request.step);
  job->sequence = job->turn->identity();
  job->model = job->turn->model();
  C2L_CHECK(!version || version == job->model->version, "the sequence began on version ", job->model->version);
  Submit(job);
}

void Inference::Submit(const std::shared_ptr<Job>& job) {
  job->call = job->model->interface.Bind(job->request);
  if (job->turn == nullptr) job->form = job->model->row_check.FormOf(job->call);
  const ModelSettings& settings = job->model->settings();
  const std::chrono::microseconds timeout = std::min(settings.timeout, job->request.timeout.value_or(settings.timeout));
  job->deadline = job->arrival + timeout;
  job->latest_start = job->arrival + std::min(timeout, settings.queue_timeout);
  scheduler_.Submit(job);
}

}  // namespace caffe2_lite::server
