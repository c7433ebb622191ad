#include "caffe2_lite/operator/constant_cache.h"

#include <vector>

#include "caffe2_lite/memory/deferred_tensor.h"

namespace caffe2_lite {
namespace {

// Holding the sources keeps their addresses, which are the key, from being written to or used again.
struct Entry {
  std::vector<Tensor> sources;
  std::shared_ptr<const void> value;
};

std::shared_ptr<const void> MakeEntry(ConstantCache::Sources sources, FunctionRef<std::shared_ptr<const void>()> make) {
  const auto entry = std::make_shared<Entry>();
  for (const Tensor* source : sources) {
    if (source != nullptr) entry->sources.push_back(*source);
  }
  entry->value = make();
  return {entry, entry->value.get()};
}

// Every new Plan looks up every weight, so the key is bytes and not text.
std::string KeyOf(ConstantCache::Sources sources, const std::type_info& type, std::string_view parameters) {
  std::string key;
  key.reserve(parameters.size() + 64 * sources.size());
  const auto append = [&](auto value) { key.append(reinterpret_cast<const char*>(&value), sizeof(value)); };
  append(reinterpret_cast<uintptr_t>(&type));
  append(sources.size());
  for (const Tensor* source : sources) {
    append(source != nullptr ? source->rank() : -1);
    if (source == nullptr) continue;
    append(reinterpret_cast<uintptr_t>(IdentityOf(*source)));
    append(source->dtype());
    for (const int64_t size : source->shape()) append(size);
  }
  key += parameters;
  return key;
}

}  // namespace

Tensor ConstantCache::GetTensor(Sources sources, std::string_view recipe, FunctionRef<Tensor()> make) {
  return KeepingAlive(Get<Tensor>(sources, recipe, make));
}

std::shared_ptr<const void> ConstantCache::GetErased(Sources sources, const Recipe& recipe,
                                                     FunctionRef<std::shared_ptr<const void>()> make) {
  const std::string key = KeyOf(sources, recipe.type, recipe.parameters);
  const std::scoped_lock lock(mutex_);
  if (const auto found = entries_.find(key); found != entries_.end()) {
    if (std::shared_ptr<const void> value = found->second.lock()) return value;
  }
  std::shared_ptr<const void> value =
      shared_ != nullptr ? retained_.emplace_back(shared_->GetErased(sources, recipe, make)) : MakeEntry(sources, make);
  entries_[key] = value;
  ++misses_;
  if (entries_.size() > sweep_at_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.expired(); });
    sweep_at_ = 2 * entries_.size();
  }
  return value;
}

}  // namespace caffe2_lite
