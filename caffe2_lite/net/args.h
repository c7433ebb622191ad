// An operator's named arguments.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

struct Net;

using ArgValue = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                              std::vector<std::string>, Tensor, std::shared_ptr<const Net>>;

// Arguments in the order given. The getters throw if an argument has another type, or is absent and has no fallback.
// An integer is accepted for a float, and an empty list of any type for any list.
class Args {
 public:
  using Entry = std::pair<std::string, ArgValue>;

  Args() = default;
  Args(std::initializer_list<Entry> entries) : entries_(entries) {}

  void Set(std::string name, ArgValue value);
  void Erase(std::string_view name);

  const ArgValue* Find(std::string_view name) const;
  bool Has(std::string_view name) const { return Find(name) != nullptr; }

  int64_t Int(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool Bool(std::string_view name, bool fallback) const;
  float Float(std::string_view name, std::optional<float> fallback = {}) const;
  std::string String(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  // The position in `choices` of a string argument, which defaults to the first.
  int Choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  const Tensor& GetTensor(std::string_view name) const;
  const std::shared_ptr<const Net>& GetNet(std::string_view name) const;

  // An absent list is empty.
  std::vector<int64_t> Ints(std::string_view name) const;
  std::vector<float> Floats(std::string_view name) const;
  std::vector<std::string> Strings(std::string_view name) const;

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  bool empty() const { return entries_.empty(); }

 private:
  friend class TrackedArgs;

  std::vector<Entry> entries_;
  std::shared_ptr<std::vector<std::string>> looked_up_;  // Null unless tracked.
};

// Arguments that remember which of them were looked up, so that none is silently ignored.
class TrackedArgs {
 public:
  explicit TrackedArgs(Args args);

  const Args& get() const { return args_; }

  // The arguments that nobody has asked get() for.
  Args Unread() const;

 private:
  Args args_;
};

}  // namespace caffe2_lite
