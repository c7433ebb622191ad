#include "predictor/checking/test_case.h"
#include "caffe2_lite/files/mapped_file.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/predictor.h"
#include "predictor/checking/compare.h"
#include "predictor/tensor_files/tensor_file.h"

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;

// The entries of `folder` whose names are a number between `prefix` and `suffix`, by that number.
std::map<size_t, fs::path> NumberedEntries(const fs::path& folder, std::string_view prefix, std::string_view suffix) {
  std::map<size_t, fs::path> entries;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    const std::string name = path.filename().string();
    if (!name.starts_with(prefix)) continue;
    size_t number = 0;
    const auto [rest, error] = std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
    if (error != std::errc() || rest != suffix) continue;
    C2L_CHECK(entries.emplace(number, path).second, folder.string(), " has two entries numbered like ", name);
  }
  return entries;
}

std::map<size_t, fs::path> DataSets(const fs::path& folder) { return NumberedEntries(folder, "test_data_set_", ""); }

fs::path ModelOf(const fs::path& folder) {
  for (const char* name : {"model.onnx", "model.zip"}) {
    if (fs::exists(folder / name)) return folder / name;
  }
  return fs::is_directory(folder / "model") ? folder / "model" : folder;
}

// A model without data counts, so that it fails instead of going unnoticed.
bool IsCase(const fs::path& folder) {
  return fs::is_directory(folder) && (!DataSets(folder).empty() || fs::is_regular_file(ModelOf(folder)));
}

Tolerance ToleranceOf(const fs::path& folder, const CaseOptions& options) {
  Tolerance tolerance;
  if (const fs::path path = folder / "data.json"; fs::exists(path)) {
    try {
      const auto settings = nlohmann::json::parse(std::ifstream(path));
      tolerance = {settings.value("rtol", tolerance.rtol), settings.value("atol", tolerance.atol)};
    } catch (const nlohmann::json::exception& error) {
      Fail(path.string(), ": ", error.what());
    }
  }
  return {options.rtol.value_or(tolerance.rtol), options.atol.value_or(tolerance.atol)};
}

// The blobs of the files `role`_K.pb, each under its own name or else under the Kth of `positions`.
std::vector<StoredBlob> ReadBlobs(const fs::path& data_set, std::string_view role, const Predictor& predictor,
                                  const std::vector<ValueInfo>& positions) {
  const std::map<size_t, fs::path> files = NumberedEntries(data_set, StrCat(role, '_'), ".pb");
  std::vector<StoredBlob> blobs;
  blobs.reserve(files.size());
  for (const auto& [number, path] : files) {
    const ValueInfo* declared = FindDeclarationOf(LoadFile(path), positions);
    if (declared == nullptr && number < positions.size()) declared = &positions[number];
    blobs.push_back(ReadTensorFile(path, declared).front());
  }
  if (std::ranges::all_of(blobs, [&](const StoredBlob& stored) { return predictor.has_blob(stored.name); }))
    return blobs;

  for (auto stored = blobs.begin(); const auto& [number, path] : files) {
    C2L_CHECK(number < positions.size(), "the model has no ", role, " for ", path.filename().string());
    (stored++)->name = positions[number].name;
  }
  return blobs;
}

void RunDataSet(const Predictor& predictor, const fs::path& data_set, const Tolerance& tolerance) {
  std::vector<ValueInfo> required = predictor.inputs();
  std::erase_if(required, [](const ValueInfo& input) { return input.has_default; });
  BlobMap inputs;
  for (const auto& [name, blob] : ReadBlobs(data_set, "input", predictor, required)) {
    C2L_CHECK(inputs.emplace(name, blob).second, "two input files are named ", Quoted(name));
  }
  const std::vector<StoredBlob> expected = ReadBlobs(data_set, "output", predictor, predictor.outputs());
  RunOptions run;
  for (const StoredBlob& output : expected) run.fetch.push_back(output.name);

  const BlobMap actual = predictor.RunBlobs(inputs, run);
  C2L_CHECK(!expected.empty(), "the model ran, but there is no output_0.pb to compare with");
  std::vector<std::string> differences;
  for (const auto& [name, blob] : expected) {
    if (const auto difference = FindDifference(actual.at(name), blob, tolerance)) {
      differences.push_back(StrCat("output ", Quoted(name), ": ", *difference));
    }
  }
  C2L_CHECK(differences.empty(), Join(differences, "\n"));
}

}  // namespace

std::vector<fs::path> FindCases(const fs::path& folder) {
  C2L_CHECK(fs::is_directory(folder), folder.string(), " is not a folder");
  if (IsCase(folder)) return {folder};
  std::vector<fs::path> cases;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    if (!IsCase(*entry)) continue;
    cases.push_back(*entry);
    entry.disable_recursion_pending();
  }
  std::ranges::sort(cases);
  return cases;
}

void RunCase(const fs::path& folder, const CaseOptions& options) {
  const Tolerance tolerance = ToleranceOf(folder, options);
  const Predictor predictor = Predictor::Load(ModelOf(folder), options.engine);
  const std::map<size_t, fs::path> data_sets = DataSets(folder);
  C2L_CHECK(!data_sets.empty(), "the model loaded, but there is no test_data_set_0 to run");
  for (const auto& [number, data_set] : data_sets) {
    try {
      RunDataSet(predictor, data_set, tolerance);
    } catch (const Error& error) {
      Fail(data_set.filename().string(), ": ", error);
    }
  }
}

}  // namespace caffe2_lite
