#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/execution/program.h"
#include "caffe2_lite/threads/mutex.h"
#include "predictor/calls/call.h"
#include "predictor/calls/caller_pool.h"
#include "predictor/calls/chunking.h"

namespace caffe2_lite {

class InPlaceCalls;

// The nets, the weights, and a Program for each recent form of call. Its weights never change: a Predictor that
// replaces some moves on to another Model, and a call keeps the one that it began with. Thread-safe.
class Model {
 public:
  Model(NetPair nets, const Options& options, Device::Use use);

  // See Predictor's ReplaceWeights and Append.
  std::shared_ptr<const Model> WithWeights(const TensorMap& weights) const;
  std::shared_ptr<const Model> WithHead(const Model& head, const std::map<std::string, std::string>& inputs) const;

  Results Run(const Call& call) const;
  void TrimMemory() const;

  // See the function of this name, for a call like this one with any of these numbers of rows.
  std::optional<std::string> WhyRowsMix(const Call& call, std::vector<int64_t> counts) const;

  // What an input declares, or as much as follows for any other blob. Null if there is no such blob.
  const ValueInfo* Expected(std::string_view name) const;

  // Nets that give this Model again: what the init net drew at random is stored in it.
  NetPair ReproducibleNets() const;

  const NetPair& nets() const { return nets_; }
  const Options& options() const { return options_; }
  // Models that differ only in their weights have the same object.
  const Signature& signature() const { return *signature_; }
  const std::shared_ptr<const Signature>& shared_signature() const { return signature_; }
  const Workspace& weights() const { return weights_; }
  // The Program that runs when just the inputs without a default are fed, and the outputs are fetched.
  const Program& main_program() const { return main_->program; }

 private:
  struct Entry {
    Entry(CallForm form, std::vector<std::string> results, Runtime& runtime, const GraphRequest& request);
    ~Entry();

    CallForm form;
    std::shared_ptr<const std::vector<std::string>> results;
    Program program;
    std::unique_ptr<InPlaceCalls> in_place;  // Null unless a Stream's state can be updated in place.
    mutable std::atomic<bool> has_run = false;
    // Some checks take an analysis of the net, so the shapes that have passed are kept, under the Model's mutex.
    bool feeds_inner_blob = false;
    mutable std::vector<ChunkShapes> vetted;
  };
  using Entries = std::vector<std::shared_ptr<const Entry>>;

  // Begins with the weights of `base`, and runs the operators of the init net at `stale`.
  Model(const Model& base, NetPair nets, std::shared_ptr<const Signature> signature, std::span<const size_t> stale);

  Runtime& runtime() const;
  void CompileMainProgram();
  std::shared_ptr<const Entry> Compile(Runtime& runtime, const CallForm& form) const;
  // Shows `use` what the Program of such calls is compiled from, and the names of its results.
  void WithRequest(const CallForm& form,
                   FunctionRef<void(const GraphRequest&, const std::vector<std::string>&)> use) const;
  void Vet(const Entry& entry, std::span<const Blob* const> feeds) const;
  void CheckShapes(const Entry& entry, std::span<const TensorInfo> feeds) const;
  void CheckShapesWithoutRewrites(const Entry& entry, std::span<const TensorInfo> feeds) const;
  std::shared_ptr<const Entry> OtherEntry(const Call& call, CallForm::SortedInputs inputs) const;
  Results RunWithinLimits(const Call& call) const;
  // Returns whether it has updated the state in place.
  bool RunWithCaller(const Entry& entry, std::span<const Blob* const> feeds, const Call& call, bool to_host,
                     std::vector<Blob>& results) const;
  Entries EntriesToInherit() const;

  NetPair nets_;
  Options options_;
  std::shared_ptr<const Signature> signature_;
  Workspace weights_;
  std::shared_ptr<const Entry> main_;
  std::shared_ptr<CallerPool> callers_ = std::make_shared<CallerPool>();  // Of all the Models that have this Runtime.

  mutable Mutex mutex_;
  mutable Entries others_;  // The most recently used first.
  // Of an earlier Model. Each keeps its packed weights in the cache until our own Entry of its form has run.
  mutable Entries inherited_;

  mutable std::once_flag infers_;
  mutable NameMap<ValueInfo> inferred_;
};

}  // namespace caffe2_lite
