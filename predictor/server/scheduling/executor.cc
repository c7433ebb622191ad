#include "predictor/server/scheduling/executor.h"

#include <algorithm>
#include <set>
#include <utility>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/threads/thread_pool.h"

namespace caffe2_lite::server {
namespace {

struct Timeline {
  Phases<Clock::duration> Until(Clock::time_point end) const {
    return {called - start, returned - called, end - returned};
  }

  Clock::time_point start = Clock::now();
  Clock::time_point called = start;
  Clock::time_point returned = {};
};

TensorMap ToTensors(Results results) {
  TensorMap tensors;
  for (size_t i = 0; const std::string& name : *results.names)
    tensors[name] = ToTensor(name, std::move(results.blobs[i++]));
  return tensors;
}

std::vector<NamedBlob> JoinInputs(const Batch& batch, int64_t rows) {
  std::vector<NamedBlob> inputs;
  for (size_t i = 0; const auto& [name, first] : batch[0]->call.inputs) {
    Shape shape = first.tensor().shape();
    shape[0] = rows;
    Tensor joined = Tensor::Uninitialized(first.tensor().dtype(), std::move(shape));
    auto* next = static_cast<std::byte*>(joined.mutable_raw_data());
    for (const std::shared_ptr<Job>& job : batch) {
      const Tensor& part = job->call.inputs[i].blob.tensor();
      CopyElements(part.dtype(), part.raw_data(), std::exchange(next, next + part.nbytes()), part.size());
    }
    inputs.push_back({name, std::move(joined)});
    ++i;
  }
  return inputs;
}

// A view.
Tensor SliceRows(const Tensor& whole, int64_t first, int64_t count) {
  const size_t row_bytes = whole.nbytes() / whole.shape()[0];
  Shape shape = whole.shape();
  shape[0] = count;
  const auto* const data = static_cast<const std::byte*>(whole.raw_data()) + first * row_bytes;
  return Tensor::Wrap(whole.dtype(), std::move(shape), {std::make_shared<const Tensor>(whole), data});
}

Failure FailureOf(const std::exception& error) {
  if (CodeOf(error) == ErrorCode::kCancelled) return Failure::kCancelled;
  return CodeOf(error) == ErrorCode::kDeadline ? Failure::kRejected : Failure::kBackend;
}

Response Encode(const Job& job, const TensorMap& results, MemoryPool& pool) {
  const ServedModel& model = *job.model;
  std::vector<OutputTensor> outputs;
  outputs.reserve(job.request.outputs.size());
  Reservation scratch(pool);
  for (const RequestedOutput& output : job.request.outputs) {
    outputs.push_back(model.interface.Present(output, results.at(output.name), job.request.prefers_binary, scratch));
  }
  return EncodeInferResponse(model.name, model.version, job.request.id, outputs, pool);
}

// The statistics come first, so that a client that has its response finds itself in them.
void Succeed(Job& job, const Timeline& timeline, Response response) {
  const Clock::time_point now = Clock::now();
  job.model->statistics.AddSuccess(job.call.rows, now - job.arrival, timeline.start - job.enqueued,
                                   timeline.Until(now));
  job.Answer(std::move(response));
}

void NoteExecution(ServedModel& model, int64_t rows, size_t input_bytes, const Timeline& timeline) {
  const Phases<Clock::duration> times = timeline.Until(Clock::now());
  model.statistics.AddExecution(rows, times);
  if (input_bytes > 0) model.seconds_per_byte = std::chrono::duration<double>(times.infer).count() / input_bytes;
}

}  // namespace

void Executor::Run(const Batch& batch) {
  // Another call must not start a helper on this CPU while it encodes results, only to share it with the next batch.
  const CpuClaim claim;
  if (batch.size() == 1) return RunAlone(*batch[0]);
  if (RunJoined(batch)) return;
  Batch by_deadline = batch;  // So none waits beyond its own.
  std::ranges::sort(by_deadline, {}, &Job::deadline);
  for (const std::shared_ptr<Job>& job : by_deadline) RunAlone(*job);
}

bool Executor::RunJoined(const Batch& batch) {
  Timeline timeline;
  ServedModel& model = *batch[0]->model;
  RunOptions options = {.fetch = batch[0]->call.fetch, .cancel = &batch[0]->is_batch_cancelled};
  std::set<int64_t> counts;
  int64_t rows = 0;
  size_t bytes = 0;
  for (const std::shared_ptr<Job>& job : batch) {
    counts.insert(RowsOf(job->call));
    rows += RowsOf(job->call);
    bytes += InputBytes(job->call);
    options.deadline = std::min(options.deadline, job->deadline);
  }
  counts.insert(rows);

  TensorMap results;
  try {
    if (model.row_check.WhyNot(batch[0]->call, counts)) return false;
    const std::vector<NamedBlob> inputs = JoinInputs(batch, rows);
    timeline.called = Clock::now();
    results = ToTensors(memory_.Run(model.predictor, options,
                                    [&](const RunOptions& limited) { return model.predictor.Call(inputs, limited); }));
    timeline.returned = Clock::now();
  } catch (const std::exception&) {
    return false;
  }
  // With `independent_rows` nothing has proved this.
  const auto has_rows = [&](const auto& result) {
    return result.second.rank() > 0 && result.second.shape()[0] == rows;
  };
  if (!std::ranges::all_of(results, has_rows)) return false;
  NoteExecution(model, rows, bytes, timeline);

  for (int64_t first = 0; const std::shared_ptr<Job>& job : batch) {
    const int64_t count = RowsOf(job->call);
    try {
      TensorMap own;
      for (const auto& [name, whole] : results) own[name] = SliceRows(whole, first, count);
      Succeed(*job, timeline, Encode(*job, own, pool_));
    } catch (const std::exception& error) {
      job->Refuse(Failure::kOther, error);
    }
    first += count;
  }
  return true;
}

void Executor::RunAlone(Job& job) {
  Timeline timeline;
  ServedModel& model = *job.model;
  Results results;
  try {
    C2L_CHECK(timeline.start < job.deadline, ErrorCode::kDeadline, "the deadline has passed");
    C2L_CHECK(!job.is_cancelled, ErrorCode::kCancelled, "the request was cancelled");
    const RunOptions options = {.fetch = job.call.fetch, .deadline = job.deadline, .cancel = &job.is_cancelled};
    results = memory_.Run(model.predictor, options, [&](const RunOptions& limited) {
      return job.turn != nullptr ? job.turn->Call(job.call.inputs, limited)
                                 : model.predictor.Call(job.call.inputs, limited);
    });
    timeline.returned = Clock::now();
  } catch (const std::exception& error) {
    return job.Refuse(FailureOf(error), error);
  }
  try {
    C2L_CHECK(!job.is_cancelled, ErrorCode::kCancelled, "the request was cancelled");
    Response response = Encode(job, ToTensors(std::move(results)), pool_);
    NoteExecution(model, job.call.rows, job.form.empty() ? 0 : InputBytes(job.call), timeline);
    Succeed(job, timeline, std::move(response));
  } catch (const std::exception& error) {
    if (job.turn != nullptr) job.turn->End();  // A client that sent this step again would take it twice.
    job.Refuse(Failure::kOther, error);
  }
}

}  // namespace caffe2_lite::server
