#include "predictor/cli/common/results.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <charconv>
#include <deque>
#include <filesystem>
#include <iostream>
#include <utility>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/value_infos.h"
#include "caffe2_lite/files/atomic_file.h"
#include "caffe2_lite/net.pb.h"
#include "predictor/cli/common/flags.h"
#include "predictor/cli/common/text.h"
#include "predictor/tensor_files/elements.h"

DEFINE_string(fetch, "", "the blobs to compute, by name or glob (default: the model's outputs)");
DEFINE_string(until, "", "stop after the operator of this name or number, where -1 is the last");
DEFINE_string(out, "", "write DIR/output_0.EXT, DIR/output_1.EXT, ... in fetch order");
DEFINE_string(format, "npy", "npy (the default), pb or json; without --out, json goes to standard output");

namespace caffe2_lite::cli {
namespace {

TensorFormat GivenFormat() {
  return Choose<TensorFormat>("format", FLAGS_format,
                              {{"npy", TensorFormat::kNpy}, {"pb", TensorFormat::kPb}, {"json", TensorFormat::kJson}});
}

// Digits are a number, unless an operator has them for its name.
decltype(RunOptions::until) GivenUntil(const Predictor& predictor) {
  if (FLAGS_until.empty()) return {};
  const std::string_view text = FLAGS_until;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const auto is_named_so = [&](const OperatorDef& op) { return op.name() == text; };
  if (error == std::errc() && end == text.end() && std::ranges::none_of(predictor.def().op(), is_named_so))
    return number;
  return FLAGS_until;
}

// No file is replaced until all are written, so a failure leaves no mix of old and new results.
std::string WriteResults(const std::vector<StoredBlob>& results, std::span<const ValueInfo> outputs,
                         const std::filesystem::path& folder) {
  CreateFolder(folder);
  std::deque<AtomicFile> files;
  std::string report;
  for (const StoredBlob& result : results) {
    const bool needs_pb = !result.blob.is_tensor() && !WasGiven("format");
    const std::filesystem::path path = folder / StrCat("output_", files.size(), '.', needs_pb ? "pb" : FLAGS_format);
    AtomicFile& file = files.emplace_back(path);
    file.Write(EncodeTensorFile(result, needs_pb ? TensorFormat::kPb : GivenFormat(), FindIn(outputs, result.name)));
    file.Finish();
    report += StrCat(Printable(result.name), ": ", Describe(result.blob), " -> ", path.string(), '\n');
  }
  for (AtomicFile& file : files) file.Commit();
  return report;
}

// One line, and for a sequence an indented one for each of its first elements.
std::string Summary(const Blob& blob) {
  constexpr size_t kElementsShown = 6;
  std::string text = Describe(blob);
  if (blob.is_tensor()) text += " = " + Preview(blob.tensor());
  if (blob.kind() == Blob::Kind::kMap)
    text += StrCat(" from ", Preview(blob.map().keys), " to ", Preview(blob.map().values));
  if (blob.kind() != Blob::Kind::kSequence) return text;
  const Blob::Sequence& sequence = blob.sequence();
  for (size_t i = 0; i < sequence.size() && i < kElementsShown; ++i) {
    for (const std::string& line : Split(Summary(sequence[i]), '\n')) text += "\n  " + line;
  }
  return sequence.size() > kElementsShown ? text + "\n  ..." : text;
}

}  // namespace

std::vector<std::string> SplitNames(std::string_view list, FunctionRef<bool(std::string_view)> is_blob) {
  if (list.empty()) return {};
  const std::vector<std::string> pieces = Split(list, ',');
  std::vector<std::string> names;
  for (std::span<const std::string> rest = pieces; !rest.empty();) {
    size_t count = rest.size();
    while (count > 1 && !is_blob(Join(rest.first(count), ","))) --count;
    names.push_back(Join(rest.first(count), ","));
    rest = rest.subspan(count);
  }
  return names;
}

RunOptions GivenRunOptions(const Predictor& predictor) {
  return {SplitNames(FLAGS_fetch, [&](std::string_view name) { return predictor.has_blob(name); }),
          GivenUntil(predictor)};
}

std::vector<StoredBlob> ToList(Results results) {
  std::vector<StoredBlob> list;
  list.reserve(results.blobs.size());
  for (size_t i = 0; i < results.blobs.size(); ++i) list.push_back({(*results.names)[i], std::move(results.blobs[i])});
  return list;
}

void CheckOutputFlags() {
  if (GivenFormat() != TensorFormat::kJson && WasGiven("format") && FLAGS_out.empty()) {
    throw UsageError("--format=", FLAGS_format, " needs --out");
  }
}

void ShowResults(const std::vector<StoredBlob>& results, std::span<const ValueInfo> outputs) {
  if (!FLAGS_out.empty()) {
    std::cout << WriteResults(results, outputs, FLAGS_out);
    return;
  }
  for (const StoredBlob& result : results) {
    std::cout << (WasGiven("format") ? EncodeTensorFile(result, TensorFormat::kJson, nullptr)
                                     : StrCat(Printable(result.name), ": ", Summary(result.blob), '\n'));
  }
}

}  // namespace caffe2_lite::cli
