#include "predictor/model.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/device/device_tensor.h"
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

// Nothing unless all are tensors.
std::optional<std::vector<TensorInfo>> InfosOf(std::span<const Blob* const> blobs) {
  std::vector<TensorInfo> infos;
  for (const Blob* blob : blobs) {
    if (!blob->is_tensor()) return {};
    infos.push_back(InfoOf(blob->tensor()));
  }
  return infos;
}

// A result owns its memory, but an input may be a view of the caller's. This copies what the two would share, and what
// is not on the device that the results are wanted on.
class ResultMemory {
 public:
  ResultMemory(std::span<const NamedBlob> inputs, Device* device) : device_(device) {
    addresses_.reserve(inputs.size());
    for (const NamedBlob& input : inputs) Add(input.blob);
    std::ranges::sort(addresses_);
  }

  void Own(Blob& result) const {
    if (result.is_tensor()) {
      Device* const device = result.tensor().dtype() != DType::kString ? device_ : nullptr;
      if (MustCopy(result.tensor(), device)) result = CopyTo(device, result.tensor());
    } else if (result.kind() == Blob::Kind::kMap) {
      const auto& [keys, values] = result.map();
      if (MustCopy(keys, nullptr) || MustCopy(values, nullptr)) result = Blob(Blob::Map{keys.Clone(), values.Clone()});
    } else if (result.kind() == Blob::Kind::kSequence) {
      Blob::Sequence elements = result.sequence();
      for (Blob& element : elements) Own(element);
      result = Blob(std::move(elements));
    }
  }

 private:
  void Add(const Blob& blob) {
    if (blob.is_tensor()) {
      addresses_.push_back(IdentityOf(blob.tensor()));
    } else if (blob.kind() == Blob::Kind::kMap) {
      addresses_.push_back(IdentityOf(blob.map().keys));
      addresses_.push_back(IdentityOf(blob.map().values));
    } else if (blob.kind() == Blob::Kind::kSequence) {
      for (const Blob& element : blob.sequence()) Add(element);
    }
  }

  bool MustCopy(const Tensor& tensor, const Device* device) const {
    return ResidenceOf(tensor).device != device || std::ranges::binary_search(addresses_, IdentityOf(tensor));
  }

  Device* device_;
  std::vector<const void*> addresses_;
};

}  // namespace

Predictor::Model::Model(NetPair nets, const Options& options, Device::Use use)
    : nets_(std::move(nets)), options_(options), signature_(nets_), weights_(WorkspaceAccess::Create(options, use)) {
  WorkspaceAccess::RunOnce(weights_, nets_.init);
  std::vector<std::string> required = signature_.RequiredInputs();
  std::ranges::sort(required);
  main_ = Compile(WorkspaceAccess::RuntimeOf(weights_), required, nets_.predict.outputs);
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
  try {
    if (WorkspaceAccess::RuntimeOf(weights_).use == Device::Use::kPlanning) return main_->program.CheckShapes(infos);
    main_->program.Prepare(infos);
  } catch (const Error&) {
    CheckShapesWithoutRewrites(*main_, infos);
    throw;
  }
}

// A rewritten node stands for several of the model's, and may see its inputs in another layout. So after a failure the
// net as it is written gets the chance to name the culprit. This only prepares it, as far as the feeds' shapes allow.
void Predictor::Model::CheckShapesWithoutRewrites(const Entry& entry, std::span<const TensorInfo> feeds) const {
  if (!options_.optimize) return;
  Options options = options_;
  options.optimize = false;
  Runtime plain(options, WorkspaceAccess::RuntimeOf(weights_).use);
  std::vector<std::string> names;
  names.reserve(entry.feeds.size());
  for (const ValueInfo& feed : entry.feeds) names.push_back(feed.name);
  Compile(plain, names, entry.fetches)->program.CheckShapes(feeds);
}

std::shared_ptr<const Predictor::Model::Entry> Predictor::Model::Compile(
    Runtime& runtime, const std::vector<std::string>& feeds, const std::vector<std::string>& fetches) const {
  const Blob empty;
  const auto constants = [&](const std::string& name) {
    if (const Blob* weight = WorkspaceAccess::Find(weights_, name)) return weight;
    const ValueInfo* input = signature_.FindInput(name);
    return input != nullptr && input->is_optional ? &empty : nullptr;
  };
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
      new Entry{std::move(infos), fetches, {runtime, request}});
}

bool Predictor::Model::Entry::Serves(SortedInputs inputs, const std::vector<std::string>& fetch) const {
  return fetch == fetches && std::ranges::equal(inputs, feeds, {}, &NamedBlob::name, &ValueInfo::name);
}

std::shared_ptr<const Predictor::Model::Entry> Predictor::Model::OtherEntry(
    SortedInputs inputs, const std::vector<std::string>& fetches) const {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(others_, [&](const auto& entry) { return entry->Serves(inputs, fetches); });
  if (found != others_.end()) {
    std::rotate(others_.begin(), found, found + 1);
    return others_.front();
  }
  lock.unlock();
  std::vector<std::string> names;
  for (const NamedBlob* input : inputs) names.emplace_back(input->name);
  std::shared_ptr<const Entry> entry = Compile(WorkspaceAccess::RuntimeOf(weights_), names, fetches);
  lock.lock();
  if (others_.size() == kMaxOtherPrograms) others_.pop_back();
  others_.insert(others_.begin(), entry);
  return entry;
}

// A Caller whose run has failed is dropped.
std::vector<Blob> Predictor::Model::RunWithCaller(const Program& program, std::span<const Blob* const> feeds,
                                                  bool to_host, Profile* profile) const {
  std::unique_ptr<Caller> caller;
  if (const std::scoped_lock lock(mutex_); !idle_callers_.empty()) {
    caller = std::move(idle_callers_.back());
    idle_callers_.pop_back();
  }
  if (caller == nullptr) caller = std::make_unique<Caller>(WorkspaceAccess::RuntimeOf(weights_));
  caller->profile = profile;
  std::vector<Blob> results = program.Run(feeds, *caller, to_host);
  const std::scoped_lock lock(mutex_);
  idle_callers_.push_back(std::move(caller));
  return results;
}

std::vector<Blob> Predictor::Model::Run(std::span<const NamedBlob> inputs, const RunOptions& options,
                                        Profile* profile) const {
  SmallBuffer<const NamedBlob*> sorted(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) sorted[i] = &inputs[i];
  std::ranges::sort(sorted.span(), {}, &NamedBlob::name);
  const std::vector<std::string>& fetches = FetchedNames(options.fetch);
  const std::shared_ptr<const Entry> other =
      main_->Serves(sorted.span(), fetches) ? nullptr : OtherEntry(sorted.span(), fetches);
  const Entry& entry = other != nullptr ? *other : *main_;

  SmallBuffer<const Blob*> feeds(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    CheckFeed(entry.feeds[i], sorted[i]->blob);
    feeds[i] = &sorted[i]->blob;
  }
  Device* const device = options.keep_on_device ? WorkspaceAccess::RuntimeOf(weights_).device : nullptr;
  std::vector<Blob> results;
  try {
    results = RunWithCaller(entry.program, feeds.span(), /*to_host=*/device == nullptr, profile);
  } catch (const Error&) {
    if (const auto infos = InfosOf(feeds.span())) CheckShapesWithoutRewrites(entry, *infos);
    throw;
  }
  const ResultMemory memory(inputs, device);
  for (Blob& result : results) memory.Own(result);
  return results;
}

const NetDef& Predictor::Model::def() const {
  const std::scoped_lock lock(mutex_);
  if (def_ == nullptr) def_ = std::make_shared<const NetDef>(ToProto(nets_.predict));
  return *def_;
}

}  // namespace caffe2_lite
