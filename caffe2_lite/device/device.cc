#include "caffe2_lite/device/device.h"

#include <dlfcn.h>

#include <filesystem>
#include <map>
#include <mutex>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/threads/mutex.h"

namespace caffe2_lite {
namespace {

// The CUDA library is built from the same sources as this one and has no stable interface, so only the one beside it
// will do.
std::filesystem::path CudaLibraryPath() {
  Dl_info self = {};
  C2L_CHECK(dladdr(reinterpret_cast<void*>(&CudaLibraryPath), &self) != 0, "the engine cannot find its own library");
  return std::filesystem::path(self.dli_fname).replace_filename("libcaffe2_lite_cuda.so");
}

Device* CreateCudaDevice(int number, Device::Use use) {
  const std::filesystem::path path = CudaLibraryPath();
  std::error_code unreadable;
  C2L_CHECK(std::filesystem::exists(path, unreadable), "there is no ", path.string(),
            ", which is built only where the CUDA Toolkit and cuDNN are installed");
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  C2L_CHECK(library != nullptr, dlerror());
  void* const create = dlsym(library, "C2lCreateCudaDevice");
  C2L_CHECK(create != nullptr, dlerror());
  return reinterpret_cast<decltype(&C2lCreateCudaDevice)>(create)(number, use);
}

}  // namespace

Device* OpenDevice(std::string_view name, Device::Use use) {
  const int number = GpuNumber(name);
  if (number < 0) return nullptr;
  static Mutex mutex;
  static auto& devices = *new std::map<std::pair<int, Device::Use>, Device*>;
  const std::scoped_lock lock(mutex);
  Device*& device = devices[{number, use}];
  try {
    if (device == nullptr) device = CreateCudaDevice(number, use);
  } catch (const Error& error) {
    Fail(ErrorCode::kUnsupported, "the device ", Quoted(name), " is not available: ", error);
  }
  return device;
}

}  // namespace caffe2_lite
