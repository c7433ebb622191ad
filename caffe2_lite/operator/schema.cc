#include "caffe2_lite/operator/schema.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/operator/widen.h"

namespace caffe2_lite {

Schema::Operands::Operands(std::initializer_list<std::string_view> spellings) {
  for (const std::string_view spelling : spellings) {
    names.push_back(spelling.substr(0, spelling.find_first_of("?.")));
    optional.push_back(spelling.find('?') != std::string_view::npos);
    variadic = spelling.ends_with("...");
  }
}

size_t Schema::Operands::Check(const std::vector<bool>& present, std::string_view role) const {
  C2L_CHECK(variadic || present.size() <= names.size(), "there are ", present.size(), " ", role,
            "s but the operator has at most ", names.size());
  for (size_t i = 0; i < std::max(present.size(), names.size()); ++i) {
    const size_t formal = std::min(i, names.size() - 1);
    C2L_CHECK(optional[formal] || (i < present.size() && present[i]), role, " ", i, " (", names[formal],
              ") is required");
  }
  return std::max(present.size(), names.size() - (variadic ? 1 : 0));
}

std::string Schema::Operands::ToString() const {
  std::vector<std::string> spellings;
  spellings.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) spellings.push_back(StrCat(names[i], optional[i] ? "?" : ""));
  return StrCat('(', Join(spellings, ", "), variadic ? "...)" : ")");
}

Schema::Schema(std::string type, Factory factory, bool dynamic)
    : type_(std::move(type)), factory_(std::move(factory)), dynamic_(dynamic) {}

Schema& Schema::Inputs(std::initializer_list<std::string_view> names) {
  inputs_ = Operands(names);
  return *this;
}

Schema& Schema::Outputs(std::initializer_list<std::string_view> names) {
  outputs_ = Operands(names);
  return *this;
}

Schema& Schema::ReadsValues(std::initializer_list<int> inputs) {
  value_inputs_ = inputs;
  return *this;
}

Schema& Schema::Elementwise() {
  elementwise_ = true;
  return *this;
}

Schema& Schema::WidensHalves(int outputs) {
  narrowed_outputs_ = outputs;
  return *this;
}

Schema& Schema::Casts() {
  casts_ = true;
  return *this;
}

Schema& Schema::ReadsOnlyShapes() {
  reads_only_shapes_ = true;
  return *this;
}

Schema& Schema::Commutes() {
  commutes_ = true;
  return *this;
}

Schema& Schema::PicksAlong(AxisChoice axis) {
  picks_along_ = std::move(axis);
  return *this;
}

Schema& Schema::Decompresses() {
  decompresses_ = true;
  return *this;
}

Schema& Schema::Random() {
  random_ = true;
  return *this;
}

Schema& Schema::Internal() {
  internal_ = true;
  return *this;
}

Schema& Schema::Types(TypeRule rule) {
  type_rule_ = std::move(rule);
  return *this;
}

Schema& Schema::Axes(AxisRule rule) {
  axis_rule_ = std::move(rule);
  return *this;
}

Schema& Schema::MovesData() {
  moves_data_ = true;
  return *this;
}

Schema& Schema::Custom() {
  custom_ = true;
  return *this;
}

Schema& Schema::Sizes(SizeRule rule) {
  size_rule_ = std::move(rule);
  return *this;
}

Schema& Schema::Cost(CostRule rule) {
  cost_rule_ = std::move(rule);
  return *this;
}

Schema& Schema::NeedsOpset(int64_t opset, NodeTest applies) {
  opset_needs_.push_back({opset, std::move(applies)});
  return *this;
}

Schema& Schema::Selects(NodeTest when) {
  selects_ = std::move(when);
  return *this;
}

Schema& Schema::Reshapes(NodeTest when) {
  reshapes_ = std::move(when);
  return *this;
}

Schema& Schema::KeepsZerosOf(std::initializer_list<int> inputs) {
  zero_inputs_ = inputs;
  return *this;
}

Schema& Schema::WorksAlong(NamedAxesRule rule) {
  works_along_ = std::move(rule);
  return *this;
}

Schema& Schema::WorksByRows(RowRule rule) {
  row_rule_ = std::move(rule);
  return *this;
}

Schema& Schema::ChannelsLast(std::string type) {
  channels_last_type_ = std::move(type);
  return *this;
}

Schema& Schema::HasEpilogue(NodeTest when) {
  has_epilogue_ = std::move(when);
  return *this;
}

Schema& Schema::JoinsChains() {
  joins_chains_ = true;
  return *this;
}

bool Schema::keeps_zeros_of(int input) const { return moves_data_ || std::ranges::count(zero_inputs_, input) > 0; }

bool Schema::ReadsValueOf(int input) const { return std::ranges::count(value_inputs_, input) > 0; }

bool Schema::IsOptionalOutput(size_t output) const {
  return outputs_.optional[std::min(output, outputs_.optional.size() - 1)];
}

std::string Schema::InputName(int index) const {
  const int last = static_cast<int>(inputs_.names.size()) - 1;
  if (inputs_.variadic && index >= last) return StrCat(inputs_.names[last], index - last);
  return index <= last ? std::string(inputs_.names[index]) : StrCat("input ", index);
}

std::string Schema::Synopsis() const { return StrCat(inputs_.ToString(), " -> ", outputs_.ToString()); }

std::unique_ptr<OperatorBase> Schema::Create(const Args& args) const {
  const TrackedArgs tracked(args);
  std::unique_ptr<OperatorBase> op = factory_(tracked.get());
  if (const Args unread = tracked.Unread(); !unread.empty()) {
    Fail(ErrorCode::kUnsupported, "the argument ", Quoted(unread.begin()->first), " is not supported");
  }
  return narrowed_outputs_ < 0 ? std::move(op) : WidenHalves(std::move(op), narrowed_outputs_);
}

}  // namespace caffe2_lite
