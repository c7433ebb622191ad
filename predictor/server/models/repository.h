// The models that are served, kept in step with their files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "predictor/server/models/layout.h"
#include "predictor/server/models/served_model.h"
#include "predictor/server/models/version_loader.h"

namespace caffe2_lite::server {

using ServedModels = std::vector<std::shared_ptr<ServedModel>>;

struct IndexEntry {
  enum class State : uint8_t { kReady, kLoading, kUnavailable };

  std::string name;
  std::optional<int64_t> version;
  State state;
  std::string reason;  // What is wrong with its files, even if an earlier form of them is still served.
};

// The const members may be called from any thread, and never wait for a load. The others are for one thread at a time.
// A name is only ever looked up among those that a scan has found, so it never becomes a path.
class Repository {
 public:
  // Loads nothing yet. Throws if the path cannot be read.
  Repository(const std::filesystem::path& path, ModelSettings defaults);

  // That version, or all of them with the latest last. Throws Refusal rather than return none.
  ServedModels Find(const std::string& name, std::optional<int64_t> version) const;
  ServedModels All() const;
  std::vector<IndexEntry> Index() const;

  // Loads what is new or has changed, and drops what has gone. Unless `at_once`, it acts on a model only when its files
  // are as the last call saw them, so that it leaves alone one that is being copied.
  void Refresh(bool at_once);

  // Loads a model's files as they are now. Throws if the version that should be served does not load.
  void Load(const std::string& name);
  // Refresh then leaves the model alone until it is loaded again.
  void Unload(const std::string& name);

 private:
  struct Version {
    std::shared_ptr<ServedModel> model = {};  // Null unless it is served.
    std::string stamp = {};                   // Of what was last tried.
    std::string problem = {};
  };

  using Versions = std::map<int64_t, Version>;

  struct Entry {
    Versions versions;
    std::string problem = {};
    bool is_loading = true;
    bool is_unloaded = false;
  };

  // Returns what went wrong, if anything did.
  std::vector<std::string> Update(const std::string& name, const ModelFiles& files, bool retries);
  static std::shared_ptr<const ServedModel> Latest(const Versions& versions);
  // The latest that load, as many as the policy wants. What has not changed is kept.
  static Versions ChooseVersions(const VersionLoader& loader, const ModelFiles& files, const Versions& old,
                                 bool retries);
  void Replace(const std::string& name, std::optional<Entry> entry);

  const Layout layout_;
  const ModelSettings defaults_;
  std::map<std::string, ModelFiles> seen_;     // By the last scan.
  std::map<std::string, ModelFiles> applied_;  // What the entries were made from.
  std::string scan_problem_;

  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace caffe2_lite::server
