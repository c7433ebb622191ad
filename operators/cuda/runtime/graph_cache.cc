#include "operators/cuda/runtime/graph_cache.h"

#include <algorithm>

#include "caffe2_lite/base/budget.h"

namespace caffe2_lite::cuda {
namespace {

constexpr size_t kMaxEntries = 256;
// One launch gains nothing, and the time and memory that a graph takes grow with its nodes.
constexpr int64_t kMinLaunches = 2;
constexpr int64_t kMaxLaunches = 20000;
// Another thread can spoil a capture, by synchronising the whole GPU for instance.
constexpr int kCaptureAttempts = 2;

}  // namespace

void GraphCache::Run(std::span<const uintptr_t> key, FunctionRef<int64_t()> launch) {
  const auto found =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return std::ranges::equal(entry.key, key); });
  if (found == entries_.end()) {
    const int64_t launches = launch();
    if (entries_.size() == kMaxEntries) entries_.pop_back();
    const bool pays = launches >= kMinLaunches && launches <= kMaxLaunches;
    entries_.push_front({{key.begin(), key.end()}, pays ? kCaptureAttempts : 0});
    return;
  }
  entries_.splice(entries_.begin(), entries_, found);
  if (found->graph == nullptr && found->captures_left > 0) {
    --found->captures_left;
    found->graph = Capture(launch);
  }
  if (found->graph != nullptr) {
    C2L_CUDA(cudaGraphLaunch(found->graph.get(), stream_));
  } else {
    launch();
  }
}

// In the thread-local mode other threads may go on allocating and synchronising their own streams.
GraphCache::Executable GraphCache::Capture(FunctionRef<int64_t()> launch) const {
  C2L_CUDA(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
  std::string problem;
  // An interruption is no reason to give up graphs.
  Budget* const budget = Budget::Current();
  Budget::SetCurrent(nullptr);
  try {
    launch();
  } catch (const std::exception& error) {
    problem = error.what();
  }
  Budget::SetCurrent(budget);
  // Even a spoilt capture must be ended, or the stream stays unusable.
  cudaGraph_t captured = nullptr;
  const std::string ending = Complaint(cudaStreamEndCapture(stream_, &captured));
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  if (problem.empty()) problem = ending;
  cudaGraphExec_t executable = nullptr;
  if (problem.empty()) problem = Complaint(cudaGraphInstantiateWithFlags(&executable, captured, 0));
  if (problem.empty()) return Executable(executable);
  Warn(StrCat("launching kernels one by one, since a CUDA graph could not be captured: ", problem));
  return nullptr;
}

}  // namespace caffe2_lite::cuda
