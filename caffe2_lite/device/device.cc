#include "caffe2_lite/device/device.h"

#include <cstring>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/memory.h"

namespace caffe2_lite {
namespace {

// Work on the CPU is done by the time it has been queued.
class CpuStream final : public Stream {
 public:
  void Copy(Direction, const void* from, void* to, size_t bytes) override { std::memcpy(to, from, bytes); }
  void Synchronize() override {}
};

class CpuDevice final : public Device {
 public:
  std::string name() const override { return "cpu"; }
  std::shared_ptr<void> Allocate(size_t bytes) override { return AllocateHost(bytes); }
  std::unique_ptr<Stream> CreateStream() override { return std::make_unique<CpuStream>(); }
  Kernel FindKernel(std::string_view, const Args&, PrepareContext&, Kernel host_kernel) override { return host_kernel; }
};

}  // namespace

std::shared_ptr<Device> OpenDevice(std::string_view name) {
  if (name == "cpu") return std::make_shared<CpuDevice>();
  C2L_CHECK(name == "cuda" || name.starts_with("cuda:"), "there is no device ", Quoted(name),
            "; use cpu, cuda or cuda:N");
  Fail("the device ", Quoted(name), " is not available: this build has no CUDA support");
}

}  // namespace caffe2_lite
