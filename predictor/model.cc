#include "predictor/model.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/execution/workspace_access.h"
#include "caffe2_lite/net.pb.h"
#include "caffe2_lite/net/net_proto.h"

namespace caffe2_lite {
namespace {

constexpr size_t kMaxOtherPrograms = 16;

Feed FeedFor(const ValueInfo& info) {
  if (info.kind != Blob::Kind::kTensor || info.is_optional) return {info.name};
  return {info.name, info.shape ? std::optional<int>(info.shape->size()) : std::nullopt, info.dtype};
}

std::optional<TensorInfo> FixedInfo(const ValueInfo& info) {
  const Feed feed = FeedFor(info);
  if (!feed.rank || feed.dtype == DType::kUndefined) return {};
  TensorInfo fixed = {info.dtype};
  for (const Dimension& dimension : *info.shape) {
    if (!dimension.size) return {};
    fixed.shape.push_back(*dimension.size);
  }
  return fixed;
}

// A result owns its memory, but an input may be a view of the caller's.
Tensor Owned(Tensor result, const TensorMap& inputs) {
  const auto shares = [&](const auto& input) { return input.second.raw_data() == result.raw_data(); };
  return std::ranges::any_of(inputs, shares) ? result.Clone() : std::move(result);
}

}  // namespace

Predictor::Model::Model(NetPair nets, const Options& options)
    : nets_(std::move(nets)), signature_(nets_), weights_(options) {
  WorkspaceAccess::RunOnce(weights_, nets_.init);
  std::vector<std::string> required = signature_.RequiredInputs();
  std::ranges::sort(required);
  main_ = Compile(required, nets_.predict.outputs);
  PrepareMainProgram();
}

// With fixed input shapes, weights are packed and shape errors are found while loading, not in the first call.
void Predictor::Model::PrepareMainProgram() const {
  std::vector<TensorInfo> infos;
  for (const ValueInfo& feed : main_->feeds) {
    std::optional<TensorInfo> info = FixedInfo(feed);
    if (!info) return;
    infos.push_back(*std::move(info));
  }
  main_->program.Prepare(infos);
}

std::shared_ptr<const Predictor::Model::Entry> Predictor::Model::Compile(
    const std::vector<std::string>& feeds, const std::vector<std::string>& fetches) const {
  const auto constants = [&](const std::string& name) { return WorkspaceAccess::Find(weights_, name); };
  GraphRequest request = {nets_.predict, {}, fetches, constants, &nets_.init};
  std::vector<ValueInfo> infos;
  for (const std::string& name : feeds) {
    signature_.CheckName(name, "feed");
    const ValueInfo* declared = signature_.FindInput(name);
    request.feeds.push_back(FeedFor(infos.emplace_back(declared != nullptr ? *declared : ValueInfo{name})));
  }
  for (const std::string& name : fetches) signature_.CheckName(name, "fetch");
  // A Program cannot move, which rules out make_shared on an aggregate.
  return std::shared_ptr<const Entry>(  // NOLINT(modernize-make-shared)
      new Entry{std::move(infos), fetches, {WorkspaceAccess::RuntimeOf(weights_), request}});
}

bool Predictor::Model::Entry::Serves(const TensorMap& inputs, const std::vector<std::string>& fetch) const {
  return fetch == fetches && std::ranges::equal(inputs | std::views::keys, feeds, {}, {}, &ValueInfo::name);
}

std::shared_ptr<const Predictor::Model::Entry> Predictor::Model::OtherEntry(
    const TensorMap& inputs, const std::vector<std::string>& fetches) const {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(others_, [&](const auto& entry) { return entry->Serves(inputs, fetches); });
  if (found != others_.end()) {
    std::rotate(others_.begin(), found, found + 1);
    return others_.front();
  }
  lock.unlock();
  const auto names = inputs | std::views::keys;
  std::shared_ptr<const Entry> entry = Compile({names.begin(), names.end()}, fetches);
  lock.lock();
  if (others_.size() == kMaxOtherPrograms) others_.pop_back();
  others_.insert(others_.begin(), entry);
  return entry;
}

// A Caller whose run has failed is dropped.
std::vector<Blob> Predictor::Model::RunWithCaller(const Program& program, std::span<const Blob* const> feeds,
                                                  Profile* profile) const {
  std::unique_ptr<Caller> caller;
  if (const std::scoped_lock lock(mutex_); !idle_callers_.empty()) {
    caller = std::move(idle_callers_.back());
    idle_callers_.pop_back();
  }
  if (caller == nullptr) caller = std::make_unique<Caller>(WorkspaceAccess::RuntimeOf(weights_));
  caller->profile = profile;
  std::vector<Blob> results = program.Run(feeds, *caller);
  const std::scoped_lock lock(mutex_);
  idle_callers_.push_back(std::move(caller));
  return results;
}

TensorMap Predictor::Model::Run(const TensorMap& inputs, const std::vector<std::string>& fetch,
                                Profile* profile) const {
  const std::vector<std::string>& fetches = fetch.empty() ? main_->fetches : fetch;
  const std::shared_ptr<const Entry> other = main_->Serves(inputs, fetches) ? nullptr : OtherEntry(inputs, fetches);
  const Entry& entry = other != nullptr ? *other : *main_;

  std::vector<Blob> blobs;
  blobs.reserve(inputs.size());
  SmallBuffer<const Blob*> feeds(inputs.size());
  for (const auto& [name, tensor] : inputs) {
    const size_t index = blobs.size();
    CheckFeed(entry.feeds[index], tensor);
    feeds[index] = &blobs.emplace_back(tensor);
  }
  std::vector<Blob> results = RunWithCaller(entry.program, feeds.span(), profile);

  TensorMap outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    C2L_CHECK(results[i].is_tensor(), Quoted(fetches[i]), " is ", Describe(results[i]), ", not a tensor");
    outputs.emplace(fetches[i], Owned(std::move(results[i]).tensor(), inputs));
  }
  return outputs;
}

const NetDef& Predictor::Model::def() const {
  const std::scoped_lock lock(mutex_);
  if (def_ == nullptr) def_ = std::make_shared<const NetDef>(ToProto(nets_.predict));
  return *def_;
}

}  // namespace caffe2_lite
