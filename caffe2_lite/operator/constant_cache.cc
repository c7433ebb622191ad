#include "caffe2_lite/operator/constant_cache.h"

#include <vector>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

// Holding the sources keeps their addresses, which are the key, from being written to or used again.
struct Entry {
  std::vector<Tensor> sources;
  std::shared_ptr<const void> value;
};

}  // namespace

Tensor ConstantCache::GetTensor(std::initializer_list<const Tensor*> sources, std::string_view recipe,
                                FunctionRef<Tensor()> make) {
  const std::shared_ptr<const Tensor> tensor = Get<Tensor>(sources, recipe, make);
  return Tensor::Wrap(tensor->dtype(), tensor->shape(), {tensor, tensor->raw_data()});
}

std::shared_ptr<const void> ConstantCache::GetErased(std::initializer_list<const Tensor*> sources,
                                                     std::string_view recipe,
                                                     FunctionRef<std::shared_ptr<const void>()> make) {
  std::string key(recipe);
  for (const Tensor* source : sources) {
    key += '|';
    if (source != nullptr) {
      key += StrCat(reinterpret_cast<uintptr_t>(source->raw_data()), source->dtype(), source->shape());
    }
  }

  const std::scoped_lock lock(mutex_);
  if (const auto found = entries_.find(key); found != entries_.end()) {
    if (std::shared_ptr<const void> value = found->second.lock()) return value;
  }
  const auto entry = std::make_shared<Entry>();
  for (const Tensor* source : sources) {
    if (source != nullptr) entry->sources.push_back(*source);
  }
  entry->value = make();
  std::shared_ptr<const void> value(entry, entry->value.get());
  entries_[key] = value;
  if (entries_.size() > sweep_at_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.expired(); });
    sweep_at_ = 2 * entries_.size();
  }
  return value;
}

}  // namespace caffe2_lite
