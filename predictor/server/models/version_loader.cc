#include "predictor/server/models/version_loader.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "predictor/server/http/log.h"

namespace caffe2_lite::server {
namespace {

bool HaveSameInputs(const ServedModel& a, const ServedModel& b) {
  return std::ranges::equal(a.interface.inputs(), b.interface.inputs(), [](const Port& x, const Port& y) {
    return x.name == y.name && x.dtype == y.dtype && x.shape == y.shape;
  });
}

// Caffe2's nets declare no types, and a weight that their init net lacks looks like one more input.
size_t CountUntyped(const ServedModel& model) {
  return std::ranges::count_if(model.interface.inputs(),
                               [](const Port& port) { return port.dtype == DType::kUndefined && !port.is_optional; });
}

void LogLoaded(const ServedModel& model, Clock::duration time) {
  const std::string subject = StrCat(Quoted(model.name), " version ", model.version);
  const std::optional<std::string>& reason = model.why_unbatched();
  Log(subject, " is ready after ", time / std::chrono::milliseconds(1), " ms, ",
      reason ? "without dynamic batching: " + *reason : "with dynamic batching");
  if (model.why_cold()) Log(subject, " could not be warmed up: ", *model.why_cold());
  const ModelConfig& config = model.interface.config();
  std::vector<std::string> ignored = config.ignored;
  if (config.asks_for_batching && reason && !model.why_cold()) ignored.emplace_back("dynamic_batching");
  if (!ignored.empty()) Log(subject, ": these settings of ", kConfigFile, " have no effect: ", Join(ignored, ", "));
  if (!model.interface.omitted().empty()) {
    Log(subject, ": the protocol cannot carry these outputs: ", Join(model.interface.omitted(), ", "));
  }
}

}  // namespace

VersionLoader::VersionLoader(std::string name, const ModelFiles& files, const ModelSettings& defaults,
                             std::shared_ptr<const ServedModel> serving)
    : name_(std::move(name)), files_(files), serving_(std::move(serving)), config_{defaults} {
  C2L_CHECK(files.problem.empty(), files.problem);
  if (files.folder) config_ = ReadConfig(*files.folder, name_, defaults);
  C2L_CHECK(!files.versions.empty(), "there is no version, such as ", name_, "/1/model.onnx");
  for (const int64_t version : config_.listed_versions.value_or(std::vector<int64_t>())) {
    C2L_CHECK(files.versions.contains(version), "version_policy lists version ", version, ", which is not there");
  }
}

bool VersionLoader::Allows(int64_t version) const {
  return files_.versions.contains(version) &&
         (!config_.listed_versions || std::ranges::count(*config_.listed_versions, version) > 0);
}

size_t VersionLoader::most_versions() const {
  return config_.listed_versions ? config_.listed_versions->size() : config_.latest_versions;
}

std::shared_ptr<ServedModel> VersionLoader::Load(int64_t version) const try {
  const Clock::time_point start = Clock::now();
  std::shared_ptr<ServedModel> model = Open(version);
  if (model->why_cold()) CheckCold(*model);
  LogLoaded(*model, Clock::now() - start);
  return model;
} catch (const std::exception& error) {
  Log(Quoted(name_), " version ", version, " cannot be loaded: ", error.what());
  throw;
}

std::shared_ptr<ServedModel> VersionLoader::Open(int64_t version) const {
  return std::make_shared<ServedModel>(name_, version, ModelPath(files_.versions.at(version), config_.model_file),
                                       config_);
}

// A version that passes no made-up request may be sound, so it is served unless another does better: the one that is
// serving or, as the server starts, the one before it. A new interface overrules one whose folder has been removed.
void VersionLoader::CheckCold(const ServedModel& model) const {
  std::shared_ptr<const ServedModel> rival = serving_;
  const auto own = files_.versions.find(model.version);
  if (rival == nullptr && own != files_.versions.begin() && Allows(std::prev(own)->first)) {
    try {
      rival = Open(std::prev(own)->first);
    } catch (const Error&) {
      return;
    }
  }
  if (rival == nullptr || rival->version > model.version) return;
  const bool is_worse = !rival->why_cold() || CountUntyped(model) > CountUntyped(*rival);
  const bool are_alike = HaveSameInputs(model, *rival);
  C2L_CHECK(!is_worse || (!are_alike && !Allows(rival->version)), "it fails on a made-up request: ", *model.why_cold(),
            are_alike ? ""
                      : StrCat("\n  If it is sound, give its inputs' dims in ", kConfigFile, ", or remove version ",
                               rival->version, '.'));
}

}  // namespace caffe2_lite::server
