#include "caffe2_lite/net/args.h"

#include <algorithm>
#include <array>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

constexpr std::array<std::string_view, std::variant_size_v<ArgValue>> kTypeNames = {
    "an integer",       "a float",           "a string", "a list of integers",
    "a list of floats", "a list of strings", "a tensor", "a net"};

template <class T>
const T& As(std::string_view name, const ArgValue* value) {
  C2L_CHECK(value != nullptr, "the argument ", Quoted(name), " is required");
  const T* typed = std::get_if<T>(value);
  C2L_CHECK(typed != nullptr, "the argument ", Quoted(name), " is ", kTypeNames[value->index()], " but must be ",
            kTypeNames[ArgValue(T{}).index()]);
  return *typed;
}

template <class T>
bool IsEmptyListOf(const ArgValue& value) {
  const auto* list = std::get_if<std::vector<T>>(&value);
  return list != nullptr && list->empty();
}

template <class T>
std::vector<T> AsList(std::string_view name, const ArgValue* value) {
  if (value == nullptr || IsEmptyListOf<int64_t>(*value) || IsEmptyListOf<float>(*value) ||
      IsEmptyListOf<std::string>(*value)) {
    return {};
  }
  return As<std::vector<T>>(name, value);
}

}  // namespace

void Args::Set(std::string name, ArgValue value) {
  const auto found = std::ranges::find(entries_, name, &Entry::first);
  if (found == entries_.end()) {
    entries_.emplace_back(std::move(name), std::move(value));
  } else {
    found->second = std::move(value);
  }
}

void Args::Erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
}

const ArgValue* Args::Find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::first);
  if (found == entries_.end()) return nullptr;
  if (looked_up_) looked_up_->emplace_back(name);
  return &found->second;
}

int64_t Args::Int(std::string_view name, std::optional<int64_t> fallback) const {
  const ArgValue* value = Find(name);
  return value == nullptr && fallback ? *fallback : As<int64_t>(name, value);
}

bool Args::Bool(std::string_view name, bool fallback) const { return Int(name, fallback ? 1 : 0) != 0; }

float Args::Float(std::string_view name, std::optional<float> fallback) const {
  const ArgValue* value = Find(name);
  if (const auto* integer = std::get_if<int64_t>(value)) return static_cast<float>(*integer);
  return value == nullptr && fallback ? *fallback : As<float>(name, value);
}

std::string Args::String(std::string_view name, std::optional<std::string_view> fallback) const {
  const ArgValue* value = Find(name);
  return value == nullptr && fallback ? std::string(*fallback) : As<std::string>(name, value);
}

int Args::Choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string given = String(name, *choices.begin());
  const auto* found = std::ranges::find(choices, given);
  C2L_CHECK(found != choices.end(), "the argument ", Quoted(name), " is ", Quoted(given), " but must be one of ",
            Join(std::vector<std::string>(choices.begin(), choices.end()), ", "));
  return static_cast<int>(found - choices.begin());
}

const Tensor& Args::GetTensor(std::string_view name) const { return As<Tensor>(name, Find(name)); }

const std::shared_ptr<const Net>& Args::GetNet(std::string_view name) const {
  return As<std::shared_ptr<const Net>>(name, Find(name));
}

std::vector<int64_t> Args::Ints(std::string_view name) const { return AsList<int64_t>(name, Find(name)); }

std::vector<float> Args::Floats(std::string_view name) const { return AsList<float>(name, Find(name)); }

std::vector<std::string> Args::Strings(std::string_view name) const { return AsList<std::string>(name, Find(name)); }

TrackedArgs::TrackedArgs(Args args) : args_(std::move(args)) {
  args_.looked_up_ = std::make_shared<std::vector<std::string>>();
}

Args TrackedArgs::Unread() const {
  Args unread;
  for (const Args::Entry& entry : args_) {
    if (std::ranges::count(*args_.looked_up_, entry.first) == 0) unread.entries_.push_back(entry);
  }
  return unread;
}

}  // namespace caffe2_lite
