#include "operators/cuda/runtime/staging.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/memory/memory.h"

namespace caffe2_lite::cuda {
namespace {

constexpr size_t kPinnedBytes = size_t{8} << 20;
// One piece crosses the bus while the host copies the next.
constexpr size_t kPieceBytes = size_t{1} << 20;

}  // namespace

void Staging::Upload(const void* from, void* to, size_t bytes) {
  for (size_t done = 0; done < bytes; done += kPieceBytes) {
    const size_t piece = std::min(kPieceBytes, bytes - done);
    std::byte* const staged = Take(piece);
    std::memcpy(staged, static_cast<const std::byte*>(from) + done, piece);
    C2L_CUDA(cudaMemcpyAsync(static_cast<std::byte*>(to) + done, staged, piece, cudaMemcpyHostToDevice, stream_));
  }
}

void Staging::Download(const void* from, void* to, size_t bytes) {
  for (size_t done = 0; done < bytes; done += kPieceBytes) {
    const size_t piece = std::min(kPieceBytes, bytes - done);
    std::byte* const staged = Take(piece);
    C2L_CUDA(
        cudaMemcpyAsync(staged, static_cast<const std::byte*>(from) + done, piece, cudaMemcpyDeviceToHost, stream_));
    arrivals_.push_back({staged, static_cast<std::byte*>(to) + done, piece});
  }
}

void Staging::Finish() {
  C2L_CUDA(cudaStreamSynchronize(stream_));
  for (const Arrival& arrival : arrivals_) std::memcpy(arrival.to, arrival.from, arrival.bytes);
  Forget();
}

void Staging::Forget() {
  arrivals_.clear();
  used_ = 0;
}

std::byte* Staging::Take(size_t bytes) {
  if (pinned_ == nullptr) {
    void* memory = nullptr;
    C2L_CUDA(cudaHostAlloc(&memory, kPinnedBytes, cudaHostAllocDefault));
    pinned_.reset(memory);
  }
  if (used_ + bytes > kPinnedBytes) Finish();
  return static_cast<std::byte*>(pinned_.get()) +
         std::exchange(used_, used_ + RoundUp(static_cast<int64_t>(bytes), kAlignment));
}

}  // namespace caffe2_lite::cuda
