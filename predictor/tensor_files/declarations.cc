#include "predictor/tensor_files/declarations.h"

#include <re2/re2.h>

#include <nlohmann/json.hpp>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/files/mapped_file.h"
#include "predictor/tensor_files/tensor_file.h"

namespace caffe2_lite {
namespace {

namespace fs = std::filesystem;

// {"data": [1, [1, 3, 224, 224]]}, with ONNX's number for the type.
std::vector<ValueInfo> ReadValueInfo(const fs::path& path) try {
  const SharedBytes bytes = LoadFile(path);
  const nlohmann::json entries = nlohmann::json::parse(AsChars(bytes));
  std::vector<ValueInfo> infos;
  for (const auto& [name, entry] : entries.items()) {
    ValueInfo& info = infos.emplace_back(ValueInfo{.name = name, .dtype = DTypeFromNumber(entry.at(0))});
    info.shape.emplace();
    for (const int64_t size : entry.at(1)) info.shape->push_back(size > 0 ? Dimension{size} : Dimension());
  }
  return infos;
} catch (const nlohmann::json::exception& error) {
  Fail("cannot read ", Quoted(path.string()), ": ", error.what());
}

}  // namespace

ValueInfo ParseDeclaration(std::string_view text) {
  static const RE2* const declaration = new RE2(R"((?s)(.+):\s*(\w+)\[([\w?, ]*)\])", RE2::Latin1);
  static const RE2* const dimension = new RE2(R"(\s*(?:(\d{1,18})|([A-Za-z_]\w*)|\?)\s*(?:,|$))");
  ValueInfo info;
  std::string type;
  std::string sizes;
  if (!RE2::FullMatch(std::string(text), *declaration, &info.name, &type, &sizes)) return {std::string(text)};
  info.dtype = DTypeNamed(type);
  info.shape.emplace();
  for (re2::StringPiece rest = sizes; !rest.empty();) {
    std::string digits;
    std::string symbol;
    C2L_CHECK(RE2::Consume(&rest, *dimension, &digits, &symbol), "each size in ", Quoted(text),
              " must be a number, a name or ?");
    info.shape->push_back(digits.empty() ? Dimension{.symbol = symbol} : Dimension{std::stoll(digits)});
  }
  return info;
}

ValueInfo DeclarationLike(const std::string& name, const Blob& example) {
  C2L_CHECK(example.is_tensor(), "the example of ", Quoted(name), " is ", Describe(example), " but must be a tensor");
  return {.name = name, .dtype = example.tensor().dtype(), .shape = std::vector<Dimension>(example.tensor().rank())};
}

std::vector<ValueInfo> DeclarationsBeside(const fs::path& model) {
  std::error_code ignored;
  const fs::path folder = fs::is_directory(model, ignored) ? model : model.parent_path();
  if (fs::exists(folder / "value_info.json", ignored)) return ReadValueInfo(folder / "value_info.json");
  std::vector<ValueInfo> infos;
  for (const char* role : {"input_", "output_"}) {
    const auto path = [&](int number) { return folder / "test_data_set_0" / StrCat(role, number, ".pb"); };
    for (int number = 0; fs::exists(path(number), ignored); ++number) {
      const StoredBlob example = ReadTensorFile(path(number))[0];
      infos.push_back(DeclarationLike(example.name, example.blob));
    }
  }
  return infos;
}

}  // namespace caffe2_lite
