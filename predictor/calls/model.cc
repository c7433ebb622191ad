#include "predictor/calls/model.h"

#include <algorithm>
#include <forward_list>
#include <numeric>
#include <utility>

#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/execution/workspace_access.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/net/dependencies.h"
#include "caffe2_lite/operator/randomness.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "predictor/calls/blob_types.h"
#include "predictor/calls/in_place_calls.h"
#include "predictor/calls/inner_feeds.h"
#include "predictor/calls/keep_exact.h"
#include "predictor/calls/output_buffers.h"
#include "predictor/calls/result_memory.h"
#include "predictor/calls/row_independence.h"
#include "predictor/editing/append.h"
#include "predictor/editing/weights.h"

namespace caffe2_lite {
namespace {

constexpr size_t kMaxOtherPrograms = 16;
constexpr size_t kMaxVettedShapes = 64;

Feed FeedFor(const ValueInfo& info) {
  if (info.kind != Blob::Kind::kTensor || info.is_optional)
    return {.name = info.name, .follows_halves = kHalfTypes.Contains(info.dtype)};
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

// The predict net as such calls see it, with what they return by default for its outputs. Nothing if that is as it is.
std::optional<Net> EditedNet(const Net& predict, const CallForm& form) {
  if (!std::holds_alternative<std::monostate>(form.until)) {
    C2L_CHECK(!form.stream, "a stream must run the whole net to get its state, so it takes no `until`");
    return NetUntil(predict, form.until);
  }
  if (!form.stream) return {};
  Net net = predict;
  if (form.stream->decoder) form.stream->decoder->ApplyTo(net);
  net.outputs = form.stream->UncarriedOf(net.outputs);
  form.stream->ExposeInnerStates(net, [&](const std::string& name) {
    return std::ranges::any_of(form.feeds, [&](const CallForm::Input& feed) { return feed.info.name == name; });
  });
  return net;
}

// A glob matches only what exists where the net ends.
std::vector<std::string> ExpandUntil(const NetPair& nets, const Net& shorter, const Signature& whole,
                                     std::span<const std::string> patterns) {
  const Signature signature({nets.init, shorter});
  for (const std::string& name : patterns) {
    C2L_CHECK(signature.HasBlob(name) || !whole.HasBlob(name), Quoted(name), " is not yet written when ",
              Locate(shorter, shorter.ops.size() - 1), " has run");
  }
  return signature.Expand(patterns, "fetch");
}

// Two inputs that give a named dimension different sizes, if there are any. That alone is no error, since exporters
// give one name to sizes that differ.
std::string Disagreement(const Signature& signature, std::span<const NamedBlob> inputs) {
  std::map<std::string, std::pair<int64_t, std::string_view>> first;
  for (const auto& [name, blob] : inputs) {
    DimensionSizes sizes;
    if (const ValueInfo* declared = signature.FindInput(name)) AddSizes(*declared, blob, sizes);
    for (const auto& [symbol, size] : sizes) {
      const auto& [other_size, other] = first.try_emplace(symbol, size, name).first->second;
      if (size == other_size) continue;
      return StrCat("\n  The inputs ", Quoted(other), " and ", Quoted(name), " disagree on the dimension ",
                    Quoted(symbol), ": ", other_size, " and ", size);
    }
  }
  return {};
}

}  // namespace

Model::Entry::Entry(CallForm form, std::vector<std::string> results, Runtime& runtime, const GraphRequest& request)
    : form(std::move(form)),
      results(std::make_shared<const std::vector<std::string>>(std::move(results))),
      program(runtime, request),
      in_place(InPlaceCalls::For(this->form, program.graph())) {}

Model::Entry::~Entry() = default;

Model::Model(NetPair nets, const Options& options, Device::Use use)
    : nets_(std::move(nets)),
      options_(options),
      signature_(std::make_shared<const Signature>(nets_)),
      weights_(WorkspaceAccess::Create(WithKeptProductsNamed(options, nets_.predict), use)) {
  WorkspaceAccess::RunOnce(weights_, nets_.init);
  CompileMainProgram();
}

Model::Model(const Model& base, NetPair nets, std::shared_ptr<const Signature> signature, std::span<const size_t> stale)
    : nets_(std::move(nets)),
      options_(base.options_),
      signature_(std::move(signature)),
      weights_(WorkspaceAccess::Fork(base.weights_)),
      callers_(base.callers_) {
  Net part = {.name = nets_.init.name, .device = nets_.init.device};
  for (const size_t position : stale) part.ops.push_back(nets_.init.ops[position]);
  WorkspaceAccess::RunOnce(weights_, part);
  CompileMainProgram();
}

std::shared_ptr<const Model> Model::WithWeights(const TensorMap& weights) const {
  for (const auto& [name, value] : weights) CheckReplacement(name, value, weights_, signature());
  NetPair nets = nets_;
  const std::vector<size_t> changed = StoreWeights(weights, nets.init);
  const std::vector<size_t> stale = OpsAffectedBy(nets.init, changed);
  std::shared_ptr<const Model> model(new Model(*this, std::move(nets), signature_, stale));
  model->inherited_ = EntriesToInherit();
  return model;
}

// All are of one Model, so no more than one earlier value of a weight stays in memory.
Model::Entries Model::EntriesToInherit() const {
  const std::scoped_lock lock(mutex_);
  Entries entries = others_;
  entries.push_back(main_);
  std::erase_if(entries, [](const auto& entry) { return !entry->has_run; });
  return entries.empty() ? inherited_ : entries;
}

std::shared_ptr<const Model> Model::WithHead(const Model& head,
                                             const std::map<std::string, std::string>& inputs) const {
  const auto expected = [&](const std::string& name) -> const ValueInfo& { return *Expected(name); };
  NetPair nets = AppendNets(nets_, head.nets_, inputs, expected);
  if (!head.options_.keep_exact.empty()) {  // Other options need another Runtime.
    Options options = options_;
    for (std::string& name : KeptInHead(head.nets_.predict, head.options_.keep_exact, nets.predict))
      options.keep_exact.push_back(std::move(name));
    return std::make_shared<const Model>(AppendNets(ReproducibleNets(), head.nets_, inputs, expected), options,
                                         runtime().use);
  }
  std::vector<size_t> added(nets.init.ops.size() - nets_.init.ops.size());
  std::iota(added.begin(), added.end(), nets_.init.ops.size());
  auto signature = std::make_shared<const Signature>(nets);
  return std::shared_ptr<const Model>(new Model(*this, std::move(nets), std::move(signature), added));
}

Runtime& Model::runtime() const { return WorkspaceAccess::RuntimeOf(weights_); }

const ValueInfo* Model::Expected(std::string_view name) const {
  if (const ValueInfo* declared = signature_->FindInput(name)) return declared;
  if (!signature_->HasBlob(name)) return nullptr;
  std::call_once(infers_, [&] { inferred_ = InferBlobTypes(nets_, *signature_); });
  return inferred_.Find(name);
}

// With fixed input shapes, weights are packed and shape errors are found while loading, not in the first call.
void Model::CompileMainProgram() {
  std::vector<std::string> required = signature_->RequiredInputs();
  std::ranges::sort(required);
  CallForm form;
  for (const std::string& name : required) form.feeds.push_back({*signature_->FindInput(name)});
  main_ = Compile(runtime(), form);

  std::vector<TensorInfo> infos;
  for (const CallForm::Input& feed : form.feeds) {
    std::optional<TensorInfo> info = FixedInfo(feed.info);
    if (!info) return;
    infos.push_back(*std::move(info));
  }
  try {
    if (runtime().use == Device::Use::kPlanning) return main_->program.CheckShapes(infos);
    main_->program.Prepare(infos);
  } catch (const Error&) {
    CheckShapesWithoutRewrites(*main_, infos);
    throw;
  }
}

// A rewritten node stands for several of the model's, and may see its inputs in another layout. So after a failure the
// net as it is written gets the chance to name the culprit. This only prepares it, as far as the feeds' shapes allow.
void Model::CheckShapesWithoutRewrites(const Entry& entry, std::span<const TensorInfo> feeds) const {
  if (!options_.optimize) return;
  Options options = options_;
  options.optimize = false;
  Runtime plain(options, runtime().use);
  Compile(plain, entry.form)->program.CheckShapes(feeds);
}

void Model::CheckShapes(const Entry& entry, std::span<const TensorInfo> feeds) const try {
  entry.program.CheckShapes(feeds);
} catch (const Error&) {
  CheckShapesWithoutRewrites(entry, feeds);
  throw;
}

std::shared_ptr<const Model::Entry> Model::Compile(Runtime& runtime, const CallForm& form) const {
  if (options_.only_inputs) CheckOnlyInputs(form, nets_.predict);
  std::shared_ptr<Entry> entry;
  WithRequest(form, [&](const GraphRequest& request, const std::vector<std::string>& results) {
    if (form.stream) form.stream->CheckNoFeedIsPassedOver(nets_.predict, request);
    entry = std::make_shared<Entry>(form, results, runtime, request);
  });
  entry->feeds_inner_blob = FeedsInnerBlob(form, *this);
  return entry;
}

void Model::WithRequest(const CallForm& form,
                        FunctionRef<void(const GraphRequest&, const std::vector<std::string>&)> use) const {
  const std::optional<Net> edited = EditedNet(nets_.predict, form);
  const Net& net = edited ? *edited : nets_.predict;
  const std::vector<std::string> results = form.fetch.empty()       ? net.outputs
                                           : edited && !form.stream ? ExpandUntil(nets_, net, *signature_, form.fetch)
                                                                    : signature_->Expand(form.fetch, "fetch");
  const Blob empty;
  const auto constants = [&](const std::string& name) {
    // What a Caffe2 init net leaves in an input that has no default is a dummy.
    const ValueInfo* input = signature_->FindInput(name);
    const Blob* weight = input == nullptr || input->has_default ? WorkspaceAccess::Find(weights_, name) : nullptr;
    return weight == nullptr && input != nullptr && input->is_optional ? &empty : weight;
  };
  GraphRequest request = {net, {}, results, constants, &nets_.init};
  for (const CallForm::Input& feed : form.feeds) {
    CheckStandIn(feed.info, nets_.init);
    Feed& promised = request.feeds.emplace_back(FeedFor(feed.info));
    if (feed.half_type != DType::kUndefined) promised.dtype = feed.half_type;
  }
  if (form.stream) {
    for (const StreamWiring::Wire& wire : form.stream->wires) request.fetches.push_back(wire.output);
  }
  use(request, results);
}

void Model::Vet(const Entry& entry, std::span<const Blob* const> feeds) const {
  const bool hides_state = entry.form.stream && entry.form.stream->is_inner();
  if (!hides_state && !entry.feeds_inner_blob) return;
  std::unique_lock lock(mutex_);
  if (std::ranges::any_of(entry.vetted, [&](const ChunkShapes& shapes) { return shapes.Cover(feeds); })) return;
  lock.unlock();
  ChunkShapes shapes = ChunkShapes::Of(feeds);
  if (hides_state) {
    // Feeds that do not fit each other are told so, rather than that they cannot be streamed.
    if (const auto infos = InfosOf(feeds)) CheckShapes(entry, *infos);
    WithRequest(entry.form, [&](const GraphRequest& request, const std::vector<std::string>& /*results*/) {
      shapes = CheckChunks(request, entry.form, feeds);
    });
  }
  if (entry.feeds_inner_blob) CheckInnerFeeds(*this, entry.program.graph(), feeds, shapes);
  lock.lock();
  if (entry.vetted.size() == kMaxVettedShapes) entry.vetted.pop_back();
  entry.vetted.insert(entry.vetted.begin(), std::move(shapes));
}

std::optional<std::string> Model::WhyRowsMix(const Call& call, std::vector<int64_t> counts) const {
  std::vector<const NamedBlob*> sorted;
  sorted.reserve(call.inputs.size());
  for (const NamedBlob& input : call.inputs) sorted.push_back(&input);
  std::ranges::sort(sorted, {}, &NamedBlob::name);
  std::vector<const Blob*> feeds;
  feeds.reserve(sorted.size());
  for (const NamedBlob* input : sorted) feeds.push_back(&input->blob);
  std::optional<std::string> reason;
  WithinLimits(options_.limits, [&] {
    WithRequest(CallForm::Of(call, sorted, *signature_),
                [&](const GraphRequest& request, const std::vector<std::string>& /*results*/) {
                  reason = caffe2_lite::WhyRowsMix(request, feeds, std::move(counts));
                });
  });
  return reason;
}

std::shared_ptr<const Model::Entry> Model::OtherEntry(const Call& call, CallForm::SortedInputs inputs) const {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(others_, [&](const auto& entry) { return entry->form.Fits(call, inputs); });
  if (found != others_.end()) {
    std::rotate(others_.begin(), found, found + 1);
    return others_.front();
  }
  lock.unlock();
  std::shared_ptr<const Entry> entry = Compile(runtime(), CallForm::Of(call, inputs, *signature_));
  lock.lock();
  if (others_.size() == kMaxOtherPrograms) others_.pop_back();
  others_.insert(others_.begin(), entry);
  return entry;
}

bool Model::RunWithCaller(const Entry& entry, std::span<const Blob* const> feeds, const Call& call, bool to_host,
                          std::vector<Blob>& results) const {
  const CpuClaim claim;
  CallerPool::Loan loan(*callers_, runtime());
  Caller& caller = loan.caller();
  caller.profile = call.options.profile;
  std::optional<std::vector<Blob>> updated;
  if (entry.in_place != nullptr) {
    updated = entry.in_place->Run(call, feeds, caller, [&](FunctionRef<void(const GraphRequest&)> use) {
      WithRequest(entry.form, [&](const GraphRequest& request, const auto& /*results*/) { use(request); });
    });
  }
  const bool is_in_place = updated.has_value();
  if (is_in_place) {
    results = *std::move(updated);
  } else if (call.buffers) {
    entry.program.RunAndShow(
        feeds, caller, [&](std::span<const ResultView> views) { CopyToBuffers(*entry.results, views, *call.buffers); });
  } else {
    results = entry.program.Run(feeds, caller, to_host);
  }
  if (entry.has_run) return is_in_place;
  const std::scoped_lock lock(mutex_);
  entry.has_run = true;
  std::erase_if(inherited_, [&](const auto& earlier) { return earlier->form == entry.form; });
  return is_in_place;
}

NetPair Model::ReproducibleNets() const {
  TensorMap drawn;
  for (const Op& op : nets_.init.ops) {
    if (!IsRandom(op.type, op.args)) continue;
    for (const std::string& name : op.outputs) {
      const Blob* const blob = WorkspaceAccess::Find(weights_, name);
      if (blob != nullptr && blob->is_tensor()) drawn.emplace(name, blob->tensor());
    }
  }
  NetPair nets = nets_;
  StoreWeights(drawn, nets.init);
  return nets;
}

void Model::TrimMemory() const {
  {
    const std::scoped_lock lock(mutex_);
    others_.clear();
    inherited_.clear();
  }
  callers_->Clear();
  main_->program.ForgetPlans();
  ReturnFreeMemory();
}

Results Model::Run(const Call& call) const try {
  return WithinLimits(
      LimitsOf(options_, call.options), [&] { return RunWithinLimits(call); }, call.options.deadline,
      call.options.cancel);
} catch (const Error& error) {
  const auto has_open_type = [&](const NamedBlob& input) {
    const ValueInfo* const declared = signature_->FindInput(input.name);
    return declared == nullptr || declared->dtype == DType::kUndefined;
  };
  // A type that no operator takes is the caller's fault if the caller chose it.
  const bool is_callers = error.code() == ErrorCode::kUnsupported && std::ranges::any_of(call.inputs, has_open_type);
  if (error.code() != ErrorCode::kInvalidInput && !is_callers) throw;
  Fail(ErrorCode::kInvalidInput, error, Disagreement(*signature_, call.inputs));
}

Results Model::RunWithinLimits(const Call& call) const {
  const size_t count = call.inputs.size();
  SmallBuffer<const NamedBlob*> sorted(count);
  for (size_t i = 0; i < count; ++i) sorted[i] = &call.inputs[i];
  std::ranges::sort(sorted.span(), {}, &NamedBlob::name);
  const std::shared_ptr<const Entry> other =
      main_->form.Fits(call, sorted.span()) ? nullptr : OtherEntry(call, sorted.span());
  const Entry& entry = other != nullptr ? *other : *main_;

  SmallBuffer<const Blob*> feeds(count);
  std::forward_list<Blob> scalars;
  for (size_t i = 0; i < count; ++i) {
    const Blob& blob = sorted[i]->blob;
    CheckFeed(entry.form.feeds[i].info, blob);
    feeds[i] =
        IsListedScalar(entry.form.feeds[i].info, blob) ? &scalars.emplace_front(blob.tensor().Reshaped({})) : &blob;
  }
  Vet(entry, feeds.span());
  Device* const device = call.options.keep_on_device ? runtime().device : nullptr;
  Results results = {entry.results, {}};
  bool is_in_place = false;
  try {
    const bool to_host = device == nullptr && call.stream == nullptr;
    is_in_place = RunWithCaller(entry, feeds.span(), call, to_host, results.blobs);
  } catch (const Error&) {
    if (const auto infos = InfosOf(feeds.span())) CheckShapesWithoutRewrites(entry, *infos);
    throw;
  }
  if (call.buffers) return results;
  const ResultMemory memory(call.inputs);
  for (size_t i = 0; i < results.blobs.size(); ++i) {
    if (is_in_place && entry.in_place->Updates(i)) continue;
    memory.Own(results.blobs[i], i < results.names->size() ? std::optional(device) : std::nullopt);
  }
  return results;
}

}  // namespace caffe2_lite
