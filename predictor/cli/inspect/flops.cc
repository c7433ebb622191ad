#include "predictor/cli/inspect/flops.h"

#include <algorithm>
#include <map>
#include <string>

#include "predictor/cli/text.h"

namespace caffe2_lite::cli {
namespace {

// An operator whose shape rule has passed.
struct Shaped {
  const TensorInfo& Input(size_t index) const { return *shapes.Find(op.inputs[index]); }
  const TensorInfo& Output() const { return *shapes.Find(op.outputs[0]); }

  const Op& op;
  const ShapeInference& shapes;
};

double Size(const TensorInfo& info) { return static_cast<double>(info.size()); }

// The elements for each position along the first axis.
double SizeOfSlice(const TensorInfo& info) {
  return static_cast<double>(NumElements(ShapeView(info.shape).subspan(1)));
}

template <size_t kWeights>
double OfConvolution(const Shaped& node) {
  return Size(node.Output()) * SizeOfSlice(node.Input(kWeights));
}

double OfTransposedConvolution(const Shaped& node) { return Size(node.Input(0)) * SizeOfSlice(node.Input(1)); }

double OfFullyConnected(const Shaped& node) {
  return Size(node.Output()) * Size(node.Input(1)) /
         static_cast<double>(std::max<int64_t>(1, node.Output().shape.back()));
}

double OfProduct(const Shaped& node) {
  const Shape& a = node.Input(0).shape;
  return Size(node.Output()) *
         static_cast<double>(a.end()[a.size() > 1 && node.op.args.Bool("trans_a", false) ? -2 : -1]);
}

// Each query meets each key twice: for its score, and for its share of the value.
double OfAttention(const Shaped& node) {
  constexpr size_t kPastKey = 4;
  int64_t keys = node.Input(1).shape.end()[-2];
  if (node.op.inputs.size() > kPastKey && !node.op.inputs[kPastKey].empty())
    keys += node.Input(kPastKey).shape.end()[-2];
  return (Size(node.Input(0)) + Size(node.Output())) * static_cast<double>(keys);
}

// Each element of the result is a sum over the labels that the result lacks.
double OfEinsum(const Shaped& node) {
  std::string equation = node.op.args.String("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<std::string> terms = Split(equation.substr(0, arrow), ',');
  std::map<char, int64_t> summed;
  for (size_t input = 0; input < terms.size(); ++input) {
    const std::string& term = terms[input];
    for (size_t i = 0; i < term.size(); ++i) {
      const char label = term[i];
      const bool is_kept = arrow != std::string::npos ? equation.find(label, arrow) != std::string::npos
                                                      : std::ranges::count(equation, label) == 1;
      const Shape& shape = node.Input(input).shape;
      if (label != '.' && !is_kept) summed[label] = shape[i < term.find('.') ? i : shape.size() + i - term.size()];
    }
  }
  double count = Size(node.Output()) * static_cast<double>(terms.size() - 1);
  for (const auto& [label, size] : summed) count *= static_cast<double>(size);
  return count;
}

double OfRecurrence(const Shaped& node) {
  double weights = 0;
  for (const Op& op : node.op.args.GetNet("step_net")->ops) {
    const TensorInfo* w = op.type == "FC" ? node.shapes.Find(op.inputs[1]) : nullptr;
    if (w != nullptr) weights += Size(*w);
  }
  return weights * static_cast<double>(node.Input(0).shape[0] * node.Input(0).shape[1]);
}

// Each counts multiplications.
const std::map<std::string, double (*)(const Shaped&)>& Rules() {
  static const std::map<std::string, double (*)(const Shaped&)> rules = {
      {"Attention", OfAttention},
      {"BatchMatMul", OfProduct},
      {"CausalConvWithState", OfConvolution<1>},
      {"Conv", OfConvolution<1>},
      {"ConvInteger", OfConvolution<1>},
      {"ConvTranspose", OfTransposedConvolution},
      {"DeformConv", OfConvolution<1>},
      {"Einsum", OfEinsum},
      {"FC", OfFullyConnected},
      {"FCTransposed", OfFullyConnected},
      {"MatMulInteger", OfProduct},
      {"QLinearConv", OfConvolution<3>},
      {"QLinearMatMul", OfProduct},
      {"RecurrentNetwork", OfRecurrence},
  };
  return rules;
}

}  // namespace

std::optional<double> FlopsOf(const Op& op, const ShapeInference& shapes) {
  if (op.domain != kNativeDomain) return {};
  const auto rule = Rules().find(op.type);
  if (rule == Rules().end()) return SubnetsOf(op).empty() ? std::optional(0.0) : std::nullopt;
  const auto is_unknown = [&](const std::string& name) { return !name.empty() && shapes.Find(name) == nullptr; };
  if (op.outputs.empty() || std::ranges::any_of(op.outputs, is_unknown)) return {};
  return 2 * rule->second({op, shapes});
}

}  // namespace caffe2_lite::cli
