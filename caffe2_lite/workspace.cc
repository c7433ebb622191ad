#include "caffe2_lite/workspace.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/name_search.h"
#include "caffe2_lite/base/serial_number.h"
#include "caffe2_lite/device/device_tensor.h"
#include "caffe2_lite/execution/program.h"
#include "caffe2_lite/execution/workspace_access.h"
#include "caffe2_lite/net/caffe2_dialect.h"
#include "caffe2_lite/net/net_proto.h"
#include "caffe2_lite/operator/registry.h"

namespace caffe2_lite {

struct Workspace::State {
  struct Entry {
    Blob blob;
    uint64_t version;  // Unique to one write, in any workspace.
    bool computed;     // Written by a net, as weights are, and not fed.
  };

  // A created net. A blob that another net computed is taken for a constant, and so folded and packed, until it is seen
  // to change. From then on it is a feed.
  struct CreatedNet {
    Net net;
    std::vector<std::string> reads;
    std::vector<std::string> writes;
    std::set<std::string> feeds = {};
    std::map<std::string, uint64_t> constant_versions = {};
    std::unique_ptr<const Program> program = {};
  };

  const Entry* Find(const std::string& name) const {
    for (const State* state = this; state != nullptr; state = state->parent.get()) {
      if (const auto found = state->blobs.find(name); found != state->blobs.end()) return &found->second;
    }
    return nullptr;
  }

  const Entry& InputOf(const Net& net, const std::string& name) const {
    const Entry* entry = Find(name);
    C2L_CHECK(entry != nullptr, "net ", Quoted(net.name), " reads the blob ", Quoted(name), ", which does not exist");
    return *entry;
  }

  void Write(const std::string& name, Blob blob, bool computed) {
    C2L_CHECK(!name.empty(), "a blob needs a name");
    blobs[name] = {std::move(blob), NextSerialNumber(), computed};
  }

  // The blobs that the lowering of Caffe2 operators adds are not kept.
  CreatedNet Create(Net net) const {
    std::vector<std::string> writes = WrittenNames(net);
    std::vector<std::string> reads = FreeNames(HasCaffe2Ops(net) ? Registry::Global().LowerCaffe2(net, {}) : net);
    for (const std::string& name : reads) InputOf(net, name);
    return {std::move(net), std::move(reads), std::move(writes)};
  }

  // Makes sure that the net has a Program whose constants are the blobs as they are now.
  void Compile(CreatedNet& created) const {
    for (const std::string& name : created.reads) {
      const Entry& entry = InputOf(created.net, name);
      const uint64_t compiled_version = created.constant_versions.try_emplace(name, entry.version).first->second;
      if ((!entry.computed || entry.version != compiled_version) && created.feeds.insert(name).second) {
        created.program.reset();
      }
    }
    const auto type_of = [&](const std::string& name) { return HalfTypeOf(InputOf(created.net, name).blob); };
    const auto is_as_promised = [&](const Value* feed) { return feed->dtype == type_of(feed->name); };
    if (created.program && std::ranges::all_of(created.program->graph().feeds(), is_as_promised)) return;
    std::vector<Feed> feeds;
    feeds.reserve(created.feeds.size());
    for (const std::string& name : created.feeds) feeds.push_back({name, {}, type_of(name)});
    const auto constants = [&](const std::string& name) { return &InputOf(created.net, name).blob; };
    std::optional<Net> lowered;
    if (HasCaffe2Ops(created.net)) {
      TensorMap weights;
      for (const std::string& name : created.reads) {
        const Blob& blob = *constants(name);
        if (!created.feeds.contains(name) && blob.is_tensor()) weights.emplace(name, blob.tensor());
      }
      lowered = Registry::Global().LowerCaffe2(created.net, weights);
    }
    const GraphRequest request = {lowered ? *lowered : created.net, feeds, created.writes, constants};
    created.program = std::make_unique<Program>(*runtime, request);
  }

  void Run(CreatedNet& created, Caller& with) {
    Compile(created);
    std::vector<const Blob*> feeds;
    feeds.reserve(created.feeds.size());
    for (const std::string& name : created.feeds) feeds.push_back(&InputOf(created.net, name).blob);
    std::vector<Blob> results = created.program->Run(feeds, with);
    for (size_t i = 0; i < results.size(); ++i) Write(created.writes[i], std::move(results[i]), /*computed=*/true);
  }

  std::shared_ptr<Runtime> runtime;
  std::shared_ptr<const State> parent;
  std::unordered_map<std::string, Entry> blobs;
  std::map<std::string, CreatedNet> nets;
  std::unique_ptr<Caller> caller;  // Made on first use, so that a child costs little.
};

Workspace::Workspace(const Options& options) : Workspace(WorkspaceAccess::Create(options, Device::Use::kRunning)) {}

Workspace::Workspace(std::shared_ptr<State> state) : state_(std::move(state)) {}
Workspace::Workspace(Workspace&& other) noexcept = default;
Workspace& Workspace::operator=(Workspace&& other) noexcept = default;
Workspace::~Workspace() = default;

Workspace Workspace::CreateChild() const {
  auto child = std::make_shared<State>();
  child->runtime = state_->runtime;
  child->parent = state_;
  return Workspace(std::move(child));
}

void Workspace::CreateBlob(const std::string& name) {
  if (!HasBlob(name)) FeedBlob(name, {});
}

void Workspace::FeedBlob(const std::string& name, Blob value) {
  if (Device* const device = state_->runtime->device; device != nullptr && value.is_tensor()) {
    const Tensor& tensor = value.tensor();
    if (BelongsOnDevice(tensor.dtype(), tensor.shape())) value = tensor.To(device->name());
  }
  state_->Write(name, std::move(value), /*computed=*/false);
}

Blob Workspace::FetchBlob(const std::string& name) const {
  const State::Entry* entry = state_->Find(name);
  C2L_CHECK(entry != nullptr, "there is no blob ", Quoted(name), Suggestions(name, Blobs()));
  return entry->blob;
}

bool Workspace::HasBlob(const std::string& name) const { return state_->Find(name) != nullptr; }

bool Workspace::RemoveBlob(const std::string& name) { return state_->blobs.erase(name) > 0; }

std::vector<std::string> Workspace::Blobs() const {
  std::set<std::string> names;
  for (const State* state = state_.get(); state != nullptr; state = state->parent.get()) {
    for (const auto& [name, _] : state->blobs) names.insert(name);
  }
  return {names.begin(), names.end()};
}

std::vector<std::string> Workspace::LocalBlobs() const {
  std::vector<std::string> names = Blobs();
  std::erase_if(names, [&](const std::string& name) { return !state_->blobs.contains(name); });
  return names;
}

void Workspace::CreateNet(const NetDef& net, bool overwrite) {
  WithinLimits(state_->runtime->limits, [&] {
    State::CreatedNet created = state_->Create(FromProto(net));
    const std::string name = created.net.name;
    C2L_CHECK(!name.empty(), "a net needs a name to be created");
    C2L_CHECK(overwrite || !state_->nets.contains(name), "the net ", Quoted(name), " already exists");
    // The input of a Caffe2 net may still hold the init net's dummy.
    if (!HasCaffe2Ops(created.net)) state_->Compile(created);
    state_->nets.insert_or_assign(name, std::move(created));
  });
}

void Workspace::RunNet(const std::string& name) {
  const auto found = state_->nets.find(name);
  C2L_CHECK(found != state_->nets.end(), "there is no net ", Quoted(name), Suggestions(name, Nets()));
  WithinLimits(state_->runtime->limits, [&] {
    if (!state_->caller) state_->caller = std::make_unique<Caller>(*state_->runtime);
    state_->Run(found->second, *state_->caller);
  });
}

bool Workspace::DeleteNet(const std::string& name) { return state_->nets.erase(name) > 0; }

std::vector<std::string> Workspace::Nets() const {
  std::vector<std::string> names;
  names.reserve(state_->nets.size());
  for (const auto& [name, _] : state_->nets) names.push_back(name);
  return names;
}

void Workspace::RunNetOnce(const NetDef& net) {
  WithinLimits(state_->runtime->limits, [&] { WorkspaceAccess::RunOnce(*this, FromProto(net)); });
}

void Workspace::RunOperatorOnce(const OperatorDef& op) {
  WithinLimits(state_->runtime->limits,
               [&] { WorkspaceAccess::RunOnce(*this, {.name = "once", .ops = {FromProto(op)}}); });
}

Workspace WorkspaceAccess::Create(const Options& options, Device::Use use) {
  auto state = std::make_shared<Workspace::State>();
  state->runtime = std::make_shared<Runtime>(options, use);
  return Workspace(std::move(state));
}

Workspace WorkspaceAccess::Fork(const Workspace& workspace) {
  auto fork = std::make_shared<Workspace::State>();
  fork->runtime = workspace.state_->runtime;
  fork->blobs = workspace.state_->blobs;
  return Workspace(std::move(fork));
}

Runtime& WorkspaceAccess::RuntimeOf(const Workspace& workspace) { return *workspace.state_->runtime; }

const Blob* WorkspaceAccess::Find(const Workspace& workspace, const std::string& name) {
  const Workspace::State::Entry* entry = workspace.state_->Find(name);
  return entry != nullptr ? &entry->blob : nullptr;
}

void WorkspaceAccess::RunOnce(Workspace& workspace, const Net& net) {
  Workspace::State& state = *workspace.state_;
  Workspace::State::CreatedNet created = state.Create(net);
  Caller caller(*state.runtime);
  state.Run(created, caller);
}

}  // namespace caffe2_lite
