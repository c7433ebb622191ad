#include "predictor/server/models/repository.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "predictor/server/http/log.h"

namespace caffe2_lite::server {
namespace {

Refusal NoSuchModel(const std::string& name) { return Refusal(Status::kNotFound, "there is no model ", Quoted(name)); }

void LogLoaded(const ServedModel& model, Clock::duration time) {
  const std::string subject = StrCat(Quoted(model.name), " version ", model.version);
  const std::optional<std::string>& reason = model.why_unbatched();
  Log(subject, " is ready after ", time / std::chrono::milliseconds(1), " ms, ",
      reason ? "without dynamic batching: " + *reason : "with dynamic batching");
  const ModelConfig& config = model.interface.config();
  std::vector<std::string> ignored = config.ignored;
  if (config.asks_for_batching && reason) ignored.emplace_back("dynamic_batching");
  if (!ignored.empty()) Log(subject, ": these settings of ", kConfigFile, " have no effect: ", Join(ignored, ", "));
  if (!model.interface.omitted().empty()) {
    Log(subject, ": the protocol cannot carry these outputs: ", Join(model.interface.omitted(), ", "));
  }
}

}  // namespace

Repository::Repository(const std::filesystem::path& path, ModelSettings defaults)
    : layout_(path), defaults_(std::move(defaults)), seen_(layout_.Scan()) {
  for (const auto& [name, _] : seen_) entries_[name];
}

ServedModels Repository::Find(const std::string& name, std::optional<int64_t> version) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw NoSuchModel(name);
  const Entry& entry = found->second;
  ServedModels models;
  for (const auto& [number, held] : entry.versions) {
    if (held.model != nullptr && number == version.value_or(number)) models.push_back(held.model);
  }
  if (!models.empty()) return models;
  const std::string subject = StrCat(version ? StrCat("version ", *version, " of ") : "", "the model ", Quoted(name));
  if (entry.is_loading) throw Refusal(Status::kUnavailable, subject, " is still loading");
  throw Refusal(Status::kNotFound, subject, " is not loaded; /v2/repository/index tells why");
}

ServedModels Repository::All() const {
  const std::scoped_lock lock(mutex_);
  ServedModels models;
  for (const auto& [name, entry] : entries_) {
    for (const auto& [number, version] : entry.versions) {
      if (version.model != nullptr) models.push_back(version.model);
    }
  }
  return models;
}

std::vector<IndexEntry> Repository::Index() const {
  using State = IndexEntry::State;
  std::vector<IndexEntry> index;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [name, entry] : entries_) {
      const State absent = entry.is_loading ? State::kLoading : State::kUnavailable;
      if (entry.versions.empty()) index.push_back({name, {}, absent, entry.problem});
      for (const auto& [number, version] : entry.versions) {
        std::string reason = !entry.problem.empty() ? entry.problem : version.problem;
        if (reason.empty() && version.model == nullptr) reason = "unloaded";
        index.push_back({name, number, version.model != nullptr ? State::kReady : absent, std::move(reason)});
      }
    }
  }
  for (IndexEntry& entry : index) entry.reason = layout_.WithoutPaths(entry.reason);
  return index;
}

void Repository::Refresh(bool at_once) {
  std::map<std::string, ModelFiles> before;
  try {
    before = std::exchange(seen_, layout_.Scan());
    if (at_once) before = seen_;
    scan_problem_.clear();
  } catch (const Error& error) {
    if (std::exchange(scan_problem_, error.what()) != error.what()) Log(error.what());
    return;
  }
  for (const auto& [name, files] : seen_) {
    const bool is_settled = before.contains(name) && before.at(name) == files;
    const bool is_applied = applied_.contains(name) && applied_.at(name) == files;
    const bool is_unloaded = entries_.contains(name) && entries_.at(name).is_unloaded;
    if (is_settled && !is_applied && !is_unloaded) Update(name, files, /*retries=*/false);
  }
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const std::string name = (entry++)->first;
    if (seen_.contains(name) || before.contains(name)) continue;
    Log(Quoted(name), " has left the repository");
    applied_.erase(name);
    Replace(name, {});
  }
}

void Repository::Load(const std::string& name) {
  std::map<std::string, ModelFiles> models;
  try {
    models = layout_.Scan();
  } catch (const Error& error) {
    Fail(ErrorCode::kInternal, error);
  }
  if (!models.contains(name)) throw NoSuchModel(name);
  const std::vector<std::string> problems = Update(name, models.at(name), /*retries=*/true);
  C2L_CHECK(problems.empty(), layout_.WithoutPaths(Join(problems, "\n")));
}

void Repository::Unload(const std::string& name) {
  if (!entries_.contains(name)) throw NoSuchModel(name);
  Entry entry = {.versions = entries_.at(name).versions, .is_loading = false, .is_unloaded = true};
  for (auto& [_, version] : entry.versions) version = {};
  Replace(name, std::move(entry));
  Log(Quoted(name), " is unloaded");
}

std::vector<std::string> Repository::Update(const std::string& name, const ModelFiles& files, bool retries) {
  const Entry old = entries_.contains(name) ? entries_.at(name) : Entry();
  if (!entries_.contains(name)) Replace(name, old);
  applied_[name] = files;
  const ServedModel* predecessor = nullptr;
  for (const auto& [_, version] : old.versions)
    predecessor = version.model != nullptr ? version.model.get() : predecessor;

  ModelConfig config = {defaults_};
  try {
    C2L_CHECK(files.problem.empty(), files.problem);
    if (files.folder) config = ReadConfig(*files.folder, name, defaults_);
    C2L_CHECK(!files.versions.empty(), "there is no version, such as ", name, "/1/model.onnx");
    for (const int64_t number : config.listed_versions.value_or(std::vector<int64_t>())) {
      C2L_CHECK(files.versions.contains(number), "version_policy lists version ", number, ", which is not there");
    }
  } catch (const Error& error) {
    Log(Quoted(name), " cannot be loaded: ", error.what());
    Replace(name, Entry{.versions = old.versions, .problem = error.what(), .is_loading = false});
    return {error.what()};
  }

  Entry entry = {.versions = {}, .is_loading = false};
  std::vector<std::string> problems;
  size_t served = 0;
  for (const auto& [number, version_files] : files.versions | std::views::reverse) {
    Version& version = entry.versions[number];
    const bool is_wanted = config.listed_versions ? std::ranges::count(*config.listed_versions, number) > 0
                                                  : served < config.latest_versions;
    if (!is_wanted) continue;
    if (old.versions.contains(number)) version = old.versions.at(number);
    const std::string stamp = files.stamp + version_files.stamp;
    if (version.stamp != stamp || (retries && !version.problem.empty())) {
      Version loaded = LoadVersion(name, number, version_files, config, predecessor);
      version = {loaded.model != nullptr ? loaded.model : version.model, stamp, loaded.problem};
    }
    if (!version.problem.empty()) problems.push_back(StrCat("version ", number, ": ", version.problem));
    if (version.model != nullptr) ++served;
  }
  // Even a version whose files have gone serves on until another loads.
  for (const auto& [number, version] : old.versions) {
    if (served == 0 && version.model != nullptr) entry.versions[number].model = version.model;
  }
  Replace(name, std::move(entry));
  return problems;
}

Repository::Version Repository::LoadVersion(const std::string& name, int64_t number, const VersionFiles& files,
                                            const ModelConfig& config, const ServedModel* predecessor) const try {
  const Clock::time_point start = Clock::now();
  auto model = std::make_shared<ServedModel>(name, number, ModelPath(files, config.model_file), config, predecessor);
  LogLoaded(*model, Clock::now() - start);
  return {std::move(model)};
} catch (const std::exception& error) {
  Log(Quoted(name), " version ", number, " cannot be loaded: ", error.what());
  return {.problem = error.what()};
}

// What it replaces is freed outside the lock.
void Repository::Replace(const std::string& name, std::optional<Entry> entry) {
  std::map<std::string, Entry>::node_type replaced;
  const std::scoped_lock lock(mutex_);
  replaced = entries_.extract(name);
  if (entry) entries_.emplace(name, *std::move(entry));
}

}  // namespace caffe2_lite::server
