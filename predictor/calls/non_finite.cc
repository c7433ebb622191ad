#include "predictor/calls/non_finite.h"

#include <algorithm>
#include <map>
#include <optional>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/net/dependencies.h"
#include "predictor/calls/restarted.h"
#include "predictor/tensor_files/statistics.h"

namespace caffe2_lite {
namespace {

bool IsFinite(const Statistics& statistics) { return statistics.nans == 0 && statistics.infinities == 0; }

// The blobs of one run.
class Evidence {
 public:
  Evidence(const Model& model, const BlobMap& feeds, const RunOptions& options)
      : blobs_(Restarted(model)->Run({ToNamedBlobs(feeds), options}).ToBlobMap()) {}

  const Statistics& Of(const std::string& name) { return statistics_.try_emplace(name, blobs_.at(name)).first->second; }

  std::string Text(const std::string& name) {
    const Statistics& of = Of(name);
    std::vector<std::string> facts = {StrCat(Quoted(name), ' ', Describe(blobs_.at(name)))};
    if (of.finite > 0) facts.push_back(StrCat("from ", of.min, " to ", of.max));
    if (of.nans > 0) facts.push_back(StrCat(of.nans, " NaN"));
    if (of.infinities > 0) facts.push_back(StrCat(of.infinities, " infinite"));
    return Join(facts, ", ");
  }

 private:
  BlobMap blobs_;
  std::map<std::string, Statistics> statistics_;
};

void CheckOperator(const Net& net, size_t position, const BlobMap& feeds, Evidence& evidence) {
  const std::vector<std::string> reads = ReadNames(net.ops[position]);
  const auto reads_any = [&](int64_t Statistics::* count) {
    return std::ranges::any_of(reads, [&](const std::string& name) { return evidence.Of(name).*count > 0; });
  };
  for (const std::string& name : net.ops[position].outputs) {
    if (name.empty() || feeds.contains(name)) continue;
    const Statistics& result = evidence.Of(name);
    if (result.nans == 0 && (result.infinities == 0 || reads_any(&Statistics::infinities))) continue;
    std::string message =
        StrCat(Locate(net, position), " is the first to give ", result.nans > 0 ? "a NaN" : "an infinity",
               reads_any(&Statistics::nans) ? ", and it reads one" : "", "\n  writes ", evidence.Text(name));
    for (const std::string& input : reads) message += StrCat("\n  reads ", evidence.Text(input));
    Fail(message);
  }
}

}  // namespace

void CheckFinite(const Model& model, const BlobMap& feeds, const RunOptions& options, const Results& run) {
  const std::vector<std::string>& results = *run.names;
  const Net& whole = model.nets().predict;
  const Net net = std::holds_alternative<std::monostate>(options.until) ? whole : NetUntil(whole, options.until);
  const std::vector<size_t> needed = OpsNeededFor(net, KeysOf(feeds), results);
  NameSet names;
  for (const size_t position : needed) {
    for (const std::string& name : ReadNames(net.ops[position])) names.Insert(name);
    for (const std::string& name : net.ops[position].outputs) names.Insert(name);
  }
  for (const std::string& name : results) names.Insert(name);
  std::vector<std::string> all = names.ToList();
  std::erase(all, "");

  Evidence evidence(model, feeds, {all, options.until});
  for (const size_t position : needed) CheckOperator(net, position, feeds, evidence);
  const auto is_finite = [&](const std::string& name) { return IsFinite(evidence.Of(name)); };
  if (const auto result = std::ranges::find_if_not(results, is_finite); result != results.end()) {
    Fail(Quoted(*result), " is not finite, though no operator makes it so; the first such blob is ",
         evidence.Text(*std::ranges::find_if_not(all, is_finite)));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    C2L_CHECK(IsFinite(Statistics(run.blobs[i])), Quoted(results[i]),
              " is not finite, but only when operators are fused; \"c2l compare\" finds which");
  }
}

}  // namespace caffe2_lite
