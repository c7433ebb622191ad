#include "caffe2_lite/operator/custom.h"

#include <algorithm>
#include <list>
#include <mutex>
#include "caffe2_lite/threads/mutex.h"

namespace caffe2_lite {
namespace {

struct Table {
  Mutex mutex;
  std::list<CustomDefinition> definitions;
};

// Never destroyed, so that a Predictor may outlive main().
Table& TheTable() {
  static auto* const table = new Table;
  return *table;
}

void (*load_plugin)(const std::filesystem::path&) = nullptr;

}  // namespace

PluginLoader::PluginLoader(void (*load)(const std::filesystem::path&)) { load_plugin = load; }

void LoadPlugins(std::span<const std::filesystem::path> paths) {
  C2L_CHECK(paths.empty() || load_plugin != nullptr, "this build cannot load plug-ins");
  for (const std::filesystem::path& path : paths) load_plugin(path);
}

void AddCustomOperators(std::vector<CustomDefinition> definitions) {
  const std::scoped_lock lock(TheTable().mutex);
  std::list<CustomDefinition> added;
  for (CustomDefinition& definition : definitions) {
    for (const std::list<CustomDefinition>* others : {&TheTable().definitions, &added}) {
      for (const CustomDefinition& other : *others) {
        C2L_CHECK(other.schema.type() != definition.schema.type() || other.since_version != definition.since_version,
                  "the operator ", other.schema.type(), " of version ", other.since_version, " is already defined by ",
                  other.source);
      }
    }
    added.push_back(std::move(definition));
  }
  TheTable().definitions.splice(TheTable().definitions.end(), added);
}

std::vector<const CustomDefinition*> CustomOperators() {
  const std::scoped_lock lock(TheTable().mutex);
  std::vector<const CustomDefinition*> all;
  all.reserve(TheTable().definitions.size());
  for (const CustomDefinition& definition : TheTable().definitions) all.push_back(&definition);
  return all;
}

const CustomDefinition* FindCustomOperator(std::string_view domain, std::string_view type, int64_t version) {
  const CustomDefinition* best = nullptr;
  for (const CustomDefinition* candidate : CustomOperators()) {
    const bool serves =
        candidate->domain == domain && candidate->type == type && (version == 0 || candidate->since_version <= version);
    if (serves && (best == nullptr || candidate->since_version > best->since_version)) best = candidate;
  }
  return best;
}

std::string HowToSupply(std::string_view domain, std::string_view type) {
  const CustomDefinition* const later = FindCustomOperator(domain, type, 0);
  if (later != nullptr) return StrCat(later->source, " has it only for later opsets");
  return "a plug-in can supply it: give its library to --plugin, or to the option `plugins`";
}

}  // namespace caffe2_lite
