#pragma once

#include <atomic>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <unordered_map>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/tensor.h"
#include "caffe2_lite/threads/mutex.h"

namespace caffe2_lite {

// A struct that stands for one computation: its `Value` is the type of the result, and its fields are all the
// parameters. Keys are compared by their bytes, so it has no padding and no floats.
template <class Key>
concept CacheKey =
    requires { typename Key::Value; } && (std::is_empty_v<Key> || std::has_unique_object_representations_v<Key>);

// Things computed from constant tensors, such as packed weights, so that all the Plans and Programs of a model share
// one copy. An entry lives as long as somebody uses it. Thread-safe.
class ConstantCache {
 public:
  using Sources = std::initializer_list<const Tensor*>;

  ConstantCache() = default;

  // A cache that gets its entries from `shared`, and counts as a user of each for as long as it lives itself.
  explicit ConstantCache(ConstantCache* shared) : shared_(shared) {}

  // Returns the live value that was made from the same memory under an equal key, or else `make()`. A source may be
  // null.
  template <CacheKey Key, class Make>
  std::shared_ptr<const typename Key::Value> Get(Sources sources, const Key& key, const Make& make) {
    const std::string_view bytes(reinterpret_cast<const char*>(&key), std::is_empty_v<Key> ? 0 : sizeof(Key));
    return GetAs<typename Key::Value>(sources, {typeid(Key), bytes}, make);
  }

  // The same where the parameters have no fixed size. The recipe must name the computation and every one of them.
  template <class T, class Make>
  std::shared_ptr<const T> Get(Sources sources, std::string_view recipe, const Make& make) {
    return GetAs<T>(sources, {typeid(T), recipe}, make);
  }

  // The same for a tensor, which keeps its own entry alive.
  Tensor GetTensor(Sources sources, std::string_view recipe, FunctionRef<Tensor()> make);

  // How many entries it has had to make so far.
  int64_t misses() const { return misses_; }

 private:
  // The type determines that of the value, so an entry is never read as another.
  struct Recipe {
    const std::type_info& type;
    std::string_view parameters;
  };

  template <class T, class Make>
  std::shared_ptr<const T> GetAs(Sources sources, const Recipe& recipe, const Make& make) {
    const auto erased = [&]() -> std::shared_ptr<const void> { return std::make_shared<const T>(make()); };
    return std::static_pointer_cast<const T>(GetErased(sources, recipe, erased));
  }

  std::shared_ptr<const void> GetErased(Sources sources, const Recipe& recipe,
                                        FunctionRef<std::shared_ptr<const void>()> make);

  ConstantCache* shared_ = nullptr;
  Mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const void>> entries_;
  std::vector<std::shared_ptr<const void>> retained_;
  size_t sweep_at_ = 0;
  std::atomic<int64_t> misses_ = 0;
};

}  // namespace caffe2_lite
