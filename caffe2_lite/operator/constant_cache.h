#pragma once

#include <atomic>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/tensor.h"
#include "caffe2_lite/threads/mutex.h"

namespace caffe2_lite {

// Things computed from constant tensors, such as packed weights, so that all the Plans and Programs of a model share
// one copy. An entry lives as long as somebody uses it. Thread-safe.
class ConstantCache {
 public:
  ConstantCache() = default;

  // A cache that gets its entries from `shared`, and counts as a user of each for as long as it lives itself.
  explicit ConstantCache(ConstantCache* shared) : shared_(shared) {}

  // Returns the live T that was made from the same memory by the same recipe, or else `make()`. The recipe must name
  // the computation and every parameter of it. A source may be null.
  template <class T, class Make>
  std::shared_ptr<const T> Get(std::initializer_list<const Tensor*> sources, std::string_view recipe,
                               const Make& make) {
    const auto erased = [&]() -> std::shared_ptr<const void> { return std::make_shared<const T>(make()); };
    return std::static_pointer_cast<const T>(GetErased(sources, recipe, erased));
  }

  // The same for a tensor, which keeps its own entry alive.
  Tensor GetTensor(std::initializer_list<const Tensor*> sources, std::string_view recipe, FunctionRef<Tensor()> make);

  // How many entries it has had to make so far.
  int64_t misses() const { return misses_; }

 private:
  std::shared_ptr<const void> GetErased(std::initializer_list<const Tensor*> sources, std::string_view recipe,
                                        FunctionRef<std::shared_ptr<const void>()> make);

  ConstantCache* shared_ = nullptr;
  Mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const void>> entries_;
  std::vector<std::shared_ptr<const void>> retained_;
  size_t sweep_at_ = 0;
  std::atomic<int64_t> misses_ = 0;
};

}  // namespace caffe2_lite
