#include "predictor/cli/net_text.h"

#include <algorithm>
#include <memory>
#include <variant>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"
#include "operators/common/number_text.h"
#include "predictor/cli/common/text.h"
#include "predictor/tensor_files/elements.h"

namespace caffe2_lite::cli {
namespace {

using NetPointer = std::shared_ptr<const Net>;

// An optional operand that is left out shows as "", unless it is at the end.
std::string NamesText(std::vector<std::string> names) {
  while (!names.empty() && names.back().empty()) names.pop_back();
  std::ranges::transform(names, names.begin(), NameText);
  return Join(names, ", ");
}

std::string ValueText(int64_t value) { return StrCat(value); }
std::string ValueText(float value) { return FormatNumber(value); }
std::string ValueText(const std::string& value) { return Escaped(value); }
std::string ValueText(const Tensor& value) { return StrCat(Describe(value), ':', Preview(value)); }
std::string ValueText(const NetPointer& net) { return StrCat('(', NamesText(net->inputs), ')'); }
template <class T>
std::string ValueText(const std::vector<T>& values) {
  return Preview(Tensor::FromValues({std::ssize(values)}, values));
}

void AppendOperators(std::string& text, std::span<const Op> ops, const std::string& margin) {
  for (const Op& op : ops) {
    text += StrCat(margin, NamesText(op.outputs), " = ");
    if (op.domain != kNativeDomain && !op.domain.empty()) text += StrCat(Printable(op.domain), '.');
    text += StrCat(Printable(op.type), '(', NamesText(op.inputs), ')');
    std::string subnets;
    for (const auto& [name, value] : op.args) {
      const std::string argument = std::visit([](const auto& held) { return ValueText(held); }, value);
      if (const auto* net = std::get_if<NetPointer>(&value)) {
        subnets += StrCat(margin, "  ", Printable(name), argument, ":\n");
        AppendOperators(subnets, (*net)->ops, margin + "    ");
        subnets += StrCat(margin, "    return ", NamesText((*net)->outputs), '\n');
      } else {
        text += StrCat(' ', Printable(name), '=', argument);
      }
    }
    if (!op.device.empty()) text += StrCat(" on ", Printable(op.device));
    text += StrCat(op.name.empty() ? "" : "  # ", Printable(op.name), '\n', subnets);
  }
}

}  // namespace

std::string OperatorsText(std::span<const Op> ops, std::span<const std::string> labels) {
  size_t width = 0;
  for (const std::string& label : labels) width = std::max(width, label.size() + 2);
  const std::string margin(2 + width, ' ');
  std::string text;
  for (size_t i = 0; i < ops.size(); ++i) {
    const size_t start = text.size();
    AppendOperators(text, ops.subspan(i, 1), margin);
    if (!labels.empty()) text.replace(start + 2, labels[i].size(), labels[i]);
  }
  return text;
}

std::string NumberedOperatorsText(const Net& net) {
  std::vector<std::string> numbers(net.ops.size());
  for (size_t position = 0; position < numbers.size(); ++position) numbers[position] = StrCat(position);
  return OperatorsText(net.ops, numbers);
}

std::string NameText(const std::string& name) {
  return name.empty() || name.find_first_of(" ,;=()#'\"\\") != std::string::npos ? Escaped(name) : Printable(name);
}

}  // namespace caffe2_lite::cli
