// The engine's side of plugin_abi.h.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/operator/custom.h"
#include "caffe2_lite/plugin_abi.h"

namespace caffe2_lite::plugins {

// One call into a plug-in. Each kind of callback overrides what it may ask for, and all else fails.
class Callback : public C2lCall {
 public:
  Callback();
  virtual ~Callback() = default;

  // These may be called on any thread. The first failure counts.
  void Fail(const char* message) noexcept;
  void Fail(std::exception_ptr failure) noexcept;
  bool has_failed() const { return has_failed_; }
  // Once the plug-in has returned.
  void ThrowIfFailed() const;

  virtual void AddOperator(const C2lOperator& definition);
  virtual const Args& attributes();
  virtual CustomOperator::Promises& promises();
  virtual C2lTensor Input(int index) const;
  virtual bool WantsOutput(int index) const;
  virtual void* Output(int index, TensorInfo info);
  using Packed = std::shared_ptr<const void>;
  virtual Packed Pack(int input, std::string_view key, FunctionRef<Packed()> make);

  // Keeps a value until the call ends. Not for the body of a parallel loop.
  template <class T>
  const T& Keep(T value) {
    return *static_cast<const T*>(kept_.emplace_back(std::make_shared<const T>(std::move(value))).get());
  }

  int num_inputs = 0;
  int num_outputs = 0;
  int threads = 1;
  bool is_in_parallel_loop = false;

 private:
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
  std::vector<std::shared_ptr<const void>> kept_;
};

C2lTensor ViewOf(const TensorInfo& info, const void* data);

}  // namespace caffe2_lite::plugins
