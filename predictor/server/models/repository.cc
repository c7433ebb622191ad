#include "predictor/server/models/repository.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "predictor/server/http/log.h"

namespace caffe2_lite::server {
namespace {

Refusal NoSuchModel(const std::string& name) { return Refusal(Status::kNotFound, "there is no model ", Quoted(name)); }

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
  Entry entry = {.versions = old.versions, .is_loading = false};
  try {
    const VersionLoader loader(name, files, defaults_, Latest(old.versions));
    entry.versions = ChooseVersions(loader, files, old.versions, retries);
  } catch (const Error& error) {
    Log(Quoted(name), " cannot be loaded: ", error.what());
    entry.problem = error.what();
  }
  std::vector<std::string> problems;
  for (const auto& [number, version] : entry.versions) {
    if (!version.problem.empty()) problems.push_back(StrCat("version ", number, ": ", version.problem));
  }
  if (!entry.problem.empty()) problems = {entry.problem};
  Replace(name, std::move(entry));
  return problems;
}

std::shared_ptr<const ServedModel> Repository::Latest(const Versions& versions) {
  std::shared_ptr<const ServedModel> latest;
  for (const auto& [_, version] : versions) {
    if (version.model != nullptr) latest = version.model;
  }
  return latest;
}

Repository::Versions Repository::ChooseVersions(const VersionLoader& loader, const ModelFiles& files,
                                                const Versions& old, bool retries) {
  // Whether a version is refused may depend on which others there are.
  const bool has_lost_rival =
      std::ranges::any_of(old, [&](const auto& other) { return !files.versions.contains(other.first); });
  Versions versions;
  size_t served = 0;
  for (const auto& [number, version_files] : files.versions | std::views::reverse) {
    Version& version = versions[number];
    if (!loader.Allows(number) || served == loader.most_versions()) continue;
    if (old.contains(number)) version = old.at(number);
    const std::string stamp = files.stamp + version_files.stamp;
    if (version.stamp != stamp || (!version.problem.empty() && (retries || has_lost_rival))) {
      version.stamp = stamp;
      try {
        version.model = loader.Load(number);
        version.problem.clear();
      } catch (const std::exception& error) {
        version.problem = error.what();
      }
    }
    if (version.model != nullptr) ++served;
  }
  // Even a version whose files have gone serves on until another loads.
  for (const auto& [number, version] : old) {
    if (served == 0 && version.model != nullptr) versions[number].model = version.model;
  }
  return versions;
}

// What it replaces is freed outside the lock.
void Repository::Replace(const std::string& name, std::optional<Entry> entry) {
  std::map<std::string, Entry>::node_type replaced;
  const std::scoped_lock lock(mutex_);
  replaced = entries_.extract(name);
  if (entry) entries_.emplace(name, *std::move(entry));
}

}  // namespace caffe2_lite::server
