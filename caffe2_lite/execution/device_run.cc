#include "caffe2_lite/execution/device_run.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/device/device_tensor.h"
#include "caffe2_lite/execution/profile.h"
#include "caffe2_lite/memory/memory.h"

namespace caffe2_lite {
namespace {

using Step = Plan::Step;

size_t BytesOf(const Plan::Buffer& buffer) { return ByteSize(buffer.info.dtype, buffer.info.shape); }
size_t Aligned(size_t bytes) { return RoundUp(static_cast<int64_t>(bytes), kAlignment); }

class DeviceRun {
 public:
  DeviceRun(const Plan& plan, std::span<void*> bases, Caller& caller, bool to_host)
      : plan_(plan), bases_(bases), caller_(caller), queue_(*caller.On(*plan.device).queue), to_host_(to_host) {
    PlaceBuffers();
  }

  std::vector<Tensor> Run() && {
    try {
      caller_.profile != nullptr ? RunOneByOne() : RunTogether();
      DownloadBuffers();
      queue_.Synchronize();
    } catch (const DataFault&) {
      queue_.Abandon();
      NameTheCulprit();
      throw;
    } catch (...) {
      queue_.Abandon();
      throw;
    }
    return std::move(buffers_);
  }

 private:
  bool IsDownloaded(const Plan::Buffer& buffer) const { return buffer.on_device && to_host_; }

  // A buffer that is only passing through the device lies behind the arena, and so at the same address on every call.
  void PlaceBuffers() {
    size_t end = Aligned(plan_.device_arena_bytes);
    size_t bytes = end;
    for (const Plan::Buffer& buffer : plan_.buffers) bytes += IsDownloaded(buffer) ? Aligned(BytesOf(buffer)) : 0;
    std::byte* const arena = caller_.On(*plan_.device).arena.Get(bytes);
    bases_[Plan::kDeviceArenaBase] = arena;

    buffers_.reserve(plan_.buffers.size());
    for (const Plan::Buffer& buffer : plan_.buffers) {
      void*& base = bases_[plan_.BufferBase(buffers_.size())];
      const auto& [dtype, shape] = buffer.info;
      if (buffer.on_device && !to_host_) {
        const std::shared_ptr<void> memory = plan_.device->Allocate(BytesOf(buffer));
        base = memory.get();
        buffers_.push_back(DeviceTensor(*plan_.device, dtype, shape, memory));
        continue;
      }
      base = buffers_.emplace_back(Tensor::Uninitialized(dtype, shape)).mutable_raw_data();
      if (buffer.on_device) base = arena + std::exchange(end, end + Aligned(BytesOf(buffer)));
    }
  }

  void DownloadBuffers() {
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (!IsDownloaded(plan_.buffers[i])) continue;
      queue_.Copy(DeviceQueue::Direction::kToHost, bases_[plan_.BufferBase(i)], buffers_[i].mutable_raw_data(),
                  buffers_[i].nbytes());
    }
  }

  // The Plan and every address on the device that is not the Plan's own. The last word is left for a step's index.
  std::vector<uintptr_t> Key() const {
    std::vector<uintptr_t> key = {plan_.id};
    const auto add = [&](int base) { key.push_back(reinterpret_cast<uintptr_t>(bases_[base])); };
    add(Plan::kDeviceArenaBase);
    for (size_t i = 0; i < plan_.inputs.size(); ++i) {
      if (plan_.IsOnDevice(plan_.inputs[i])) add(Plan::InputBase(i));
    }
    for (size_t i = 0; i < plan_.buffers.size(); ++i) {
      if (plan_.buffers[i].on_device) add(plan_.BufferBase(i));
    }
    key.push_back(0);
    return key;
  }

  // The steps must all be of one kind.
  void RunSteps(std::span<const Step> steps, std::span<const uintptr_t> key) {
    const auto run = [&] { plan_.Run(steps, bases_, caller_.threads(), &queue_); };
    steps.front().kind == Step::Kind::kDevice ? queue_.Enqueue(key, run) : run();
  }

  void RunTogether() {
    std::vector<uintptr_t> key = Key();
    for (auto first = plan_.steps.begin(); first != plan_.steps.end();) {
      const auto end =
          std::find_if(first, plan_.steps.end(), [&](const Step& step) { return step.kind != first->kind; });
      key.back() = first - plan_.steps.begin();
      RunSteps({first, end}, key);
      first = end;
    }
  }

  void RunOneByOne() {
    for (const Step& step : plan_.steps) {
      const auto start = Profile::Clock::now();
      RunSteps({&step, 1}, {});
      try {
        queue_.Synchronize();
      } catch (const Error& error) {
        plan_.Blame(step, error);
      }
      if (caller_.profile != nullptr) ProfileAccess::Record(*caller_.profile, *step.node, start);
    }
  }

  // No step has changed an input, so the fault comes again.
  void NameTheCulprit() try { RunOneByOne(); } catch (...) {
    queue_.Abandon();
    throw;
  }

  const Plan& plan_;
  std::span<void*> bases_;
  Caller& caller_;
  DeviceQueue& queue_;
  bool to_host_;
  std::vector<Tensor> buffers_;
};

}  // namespace

std::vector<Tensor> RunOnDevice(const Plan& plan, std::span<void*> bases, Caller& caller, bool to_host) {
  return DeviceRun(plan, bases, caller, to_host).Run();
}

}  // namespace caffe2_lite
