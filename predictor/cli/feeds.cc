#include "predictor/cli/feeds.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "predictor/predictor_access.h"
#include "predictor/tensor_files/tensor_file.h"

namespace caffe2_lite::cli {
namespace {

bool Exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

// The position of the "=" that ends a name. Names and paths may hold one too, so the model and the disk decide.
std::optional<size_t> FindSeparator(const std::string& operand, const Signature& signature) {
  std::optional<size_t> guess;  // The reading that makes the best error message.
  for (size_t at = operand.find('='); at != std::string::npos; at = operand.find('=', at + 1)) {
    const bool is_blob = signature.HasBlob(operand.substr(0, at));
    if (is_blob && Exists(operand.substr(at + 1))) return at;
    if (is_blob || !guess) guess = at;
  }
  return Exists(operand) ? std::nullopt : guess;
}

NamedTensor ReadAs(const std::string& name, const std::string& path) {
  if (name.empty() || path.empty()) throw UsageError(Quoted(StrCat(name, '=', path)), " must have the form NAME=FILE");
  const std::vector<NamedTensor> tensors = ReadTensorFile(path);
  const auto found = tensors.size() == 1 ? tensors.begin() : std::ranges::find(tensors, name, &NamedTensor::name);
  C2L_CHECK(found != tensors.end(), path, " holds ", tensors.size(), " arrays, and none is named ", Quoted(name));
  return {name, found->tensor};
}

std::vector<NamedTensor> ReadBare(const std::string& path, const Signature& signature) {
  std::vector<NamedTensor> tensors = ReadTensorFile(path);
  if (tensors.size() == 1 && !signature.HasBlob(tensors[0].name)) {
    std::vector<std::string> inputs = signature.RequiredInputs();
    if (inputs.size() != 1) {
      std::ranges::transform(inputs, inputs.begin(), Quoted);
      Fail(path, " does not name an input, so write NAME=", path, "; the model needs ",
           inputs.empty() ? "none" : Join(inputs, ", "));
    }
    tensors[0].name = inputs[0];
  }
  return tensors;
}

}  // namespace

TensorMap ReadFeeds(const Predictor& predictor, Operands operands) {
  const Signature& signature = PredictorAccess::SignatureOf(predictor);
  TensorMap feeds;
  for (const std::string& operand : operands) {
    const std::optional<size_t> at = FindSeparator(operand, signature);
    for (const auto& [name, tensor] :
         at ? std::vector{ReadAs(operand.substr(0, *at), operand.substr(*at + 1))} : ReadBare(operand, signature)) {
      C2L_CHECK(feeds.emplace(name, tensor).second, Quoted(name), " is given twice, the second time by ", operand);
    }
  }
  return feeds;
}

}  // namespace caffe2_lite::cli
