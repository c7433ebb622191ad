#include "predictor/cli/shell/shell_workspace.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/name_search.h"
#include "predictor/cli/common/results.h"
#include "predictor/model_files/saved_workspace.h"

namespace caffe2_lite::cli {
namespace {

Stream Resumed(const Predictor& predictor, SavedStream saved) {
  Stream stream(predictor, saved.options);
  StreamAccess::Resume(stream, std::move(saved));
  return stream;
}

void CheckFeeds(const BlobMap& blobs, const Signature& signature) {
  for (const auto& [name, blob] : blobs) {
    signature.CheckName(name, "feed");
    if (const ValueInfo* declared = signature.FindInput(name)) CheckFeed(*declared, blob);
  }
}

}  // namespace

const Predictor& ShellWorkspace::predictor() const {
  C2L_CHECK(has_model(), "there is no model yet; use load or restore");
  return *predictor_;
}

std::shared_ptr<const Model> ShellWorkspace::model() const { return PredictorAccess::ModelOf(predictor()); }

void ShellWorkspace::Load(const std::filesystem::path& path) {
  predictor_ = Predictor::Load(path, options_);
  stream_.reset();
  Reset({});
}

void ShellWorkspace::Switch(Predictor predictor) {
  if (stream_) stream_ = Resumed(predictor, {StreamAccess::OptionsOf(*stream_), stream_->state()});
  predictor_ = std::move(predictor);
  computed_.clear();
}

void ShellWorkspace::Append(const std::filesystem::path& path, const std::map<std::string, std::string>& inputs) {
  model();
  Options of_head = options_;
  of_head.keep_exact.clear();  // A pattern need not match in the head too.
  Switch(predictor_->Append(Predictor::Load(path, of_head), inputs));
}

void ShellWorkspace::SetDevice(const std::string& device) {
  Options options = options_;
  options.device = device;
  OpenDevice(device);
  if (has_model()) Switch(PredictorAccess::FromNets(model()->ReproducibleNets(), options));
  options_ = options;
}

void ShellWorkspace::Feed(BlobMap blobs) {
  CheckFeeds(blobs, model()->signature());
  blobs.merge(fed_);
  fed_ = std::move(blobs);
  computed_.clear();
}

void ShellWorkspace::Replace(const BlobMap& weights) {
  TensorMap tensors;
  for (const auto& [name, blob] : weights) tensors[name] = blob.tensor();
  predictor_->ReplaceWeights(tensors);
  for (const auto& [name, _] : weights) fed_.erase(name);
  computed_.clear();
}

void ShellWorkspace::OpenStream(const StreamOptions& options) {
  model();
  stream_ = Stream(*predictor_, options);
  computed_.clear();
}

std::vector<StoredBlob> ShellWorkspace::Run(const RunOptions& options) {
  const std::vector<NamedBlob> inputs = ToNamedBlobs(fed_);
  std::vector<StoredBlob> results =
      ToList(stream_ ? stream_->Call(inputs, options) : predictor().Call(inputs, options));
  if (stream_) {
    computed_.clear();
    for (const StreamWiring::Wire& wire : StreamAccess::WiringOf(*stream_).wires) {
      fed_.erase(wire.input);
      if (!wire.inner) computed_[wire.output] = stream_->state().at(wire.input);
    }
  }
  for (const auto& [name, blob] : results) computed_[name] = blob;
  return results;
}

bool ShellWorkspace::Carries(const std::string& name) const {
  return stream_ && StreamAccess::WiringOf(*stream_).FindInput(name) != nullptr;
}

std::vector<std::string> ShellWorkspace::Names() const {
  std::vector<std::string> names = model()->signature().Blobs();
  for (const auto& [name, _] : state()) {
    if (!model()->signature().HasBlob(name)) names.push_back(name);
  }
  return names;
}

std::vector<std::string> ShellWorkspace::Expand(std::span<const std::string> patterns) const {
  return ResolveNames(patterns, Names(), "blob");
}

std::optional<Blob> ShellWorkspace::Find(const std::string& name) const {
  const BlobMap carried = state();
  for (const BlobMap* blobs : {&fed_, &carried, &computed_}) {
    if (const auto found = blobs->find(name); found != blobs->end()) return found->second;
  }
  // Any weight may follow from one that is fed.
  const Workspace& weights = model()->weights();
  const bool is_current = std::ranges::none_of(fed_, [&](const auto& feed) { return weights.HasBlob(feed.first); });
  return is_current && weights.HasBlob(name) ? std::optional(weights.FetchBlob(name)) : std::nullopt;
}

std::vector<StoredBlob> ShellWorkspace::Fetch(std::span<const std::string> patterns) {
  const std::vector<std::string> names = patterns.empty() ? NamesOf(model()->signature().outputs()) : Expand(patterns);
  std::vector<std::string> lacking;
  std::ranges::copy_if(names, std::back_inserter(lacking), [&](const std::string& name) { return !Find(name); });
  if (!lacking.empty()) {
    C2L_CHECK(!stream_, Quoted(lacking[0]),
              " is not held, and a stream computes only when it runs; name it in \"run\"");
    Run({lacking});
  }
  std::vector<StoredBlob> blobs;
  blobs.reserve(names.size());
  for (const std::string& name : names) blobs.push_back({name, *Find(name)});
  return blobs;
}

void ShellWorkspace::Reset(std::span<const std::string> patterns) {
  for (const std::string& name : ResolveNames(patterns, KeysOf(fed_), "feed")) fed_.erase(name);
  if (patterns.empty()) fed_.clear();
  if (patterns.empty() && stream_) stream_->Reset();
  computed_.clear();
}

void ShellWorkspace::Save(const std::filesystem::path& path) const {
  SavedWorkspace saved = {model()->ReproducibleNets(), fed_, computed_};
  if (stream_) saved.stream = StreamAccess::Saved(*stream_);
  WriteWorkspace(saved, path);
}

// A file that Stream::Save wrote has no nets, and goes with the model that is loaded.
void ShellWorkspace::Restore(const std::filesystem::path& path) {
  SavedWorkspace saved = ReadWorkspace(path, /*with_nets=*/true);
  C2L_CHECK(saved.nets || has_model(), Quoted(path.string()), " holds no model, so load one first");
  const bool has_nets = saved.nets.has_value();
  Predictor predictor = has_nets ? PredictorAccess::FromNets(*std::move(saved.nets), options_) : *predictor_;
  CheckFeeds(saved.fed, PredictorAccess::SignatureOf(predictor));
  stream_ = saved.stream ? std::optional(Resumed(predictor, *std::move(saved.stream))) : std::nullopt;
  predictor_ = std::move(predictor);
  if (has_nets) fed_ = std::move(saved.fed);
  computed_ = std::move(saved.computed);
}

}  // namespace caffe2_lite::cli
