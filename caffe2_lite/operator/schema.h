#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

class AxisContext;
class SizeContext;
struct CostContext;
struct Node;

// The element type of an output, from those of the inputs as far as they are known, or else DType::kUndefined.
using TypeRule = std::function<DType(const Node&, size_t output)>;
// The ranks and symbolic sizes of the outputs. See size_rule.h.
using SizeRule = std::function<void(SizeContext&)>;
// The multiply-adds of one run.
using CostRule = std::function<double(const CostContext&)>;
// What becomes of the positions along an axis of the inputs. See axis_rule.h.
using AxisRule = std::function<void(AxisContext&)>;

// Whether something holds for one use of an operator.
using NodeTest = std::function<bool(const Node&)>;
// The arguments with which a node treats each row alone whatever the rank, if it does. A row is the last axis.
using RowRule = std::function<std::optional<Args>(const Node&)>;

// The axes that a node works along, and where it is told them: by an input, or else by an argument.
struct NamedAxes {
  std::variant<int64_t, Shape> axes;  // One, or a list. An empty list stands for all, in order.
  std::variant<int, std::string_view> place;
};
using NamedAxesRule = std::function<std::optional<NamedAxes>(const Node&)>;

// One axis, where constants settle it.
using AxisChoice = std::function<std::optional<int64_t>(const Node&)>;

inline bool Always(const Node& /*node*/) { return true; }

// What the engine knows about an operator type without building one.
class Schema {
 public:
  using Factory = std::function<std::unique_ptr<OperatorBase>(const Args&)>;

  // The opset of ONNX that an export needs, if `applies`.
  struct OpsetNeed {
    int64_t opset;
    NodeTest applies;
  };

  Schema(std::string type, Factory factory, bool dynamic);

  // How it is run.

  // Names, for arity checks and messages. "B?" is optional. A last name such as "X..." stands for one or more, and
  // "X?..." for any number, of which some may be left out. The defaults are {"X"} and {"Y"}.
  Schema& Inputs(std::initializer_list<std::string_view> names);
  Schema& Outputs(std::initializer_list<std::string_view> names);
  // The inputs whose elements, and not only their shapes, Prepare reads.
  Schema& ReadsValues(std::initializer_list<int> inputs);
  // Each output element depends only on the input elements that broadcast to its position.
  Schema& Elementwise();
  // Accepts float16 and bfloat16 by computing in float32. Of the float32 outputs, the first `outputs` are rounded back.
  Schema& WidensHalves(int outputs = 1);
  // Two runs on the same inputs may differ, so it is never folded.
  Schema& Random();
  // Made only by rewrites. A net cannot name it, so it is free to change between releases.
  Schema& Internal();
  // Defined by a plug-in, so its rules tell no more than that promises.
  Schema& Custom();

  // What it gives.

  // See type_rule.h. An operator that widens halves or moves data needs none if its results have its first input's
  // type.
  Schema& Types(TypeRule rule);
  // Every operator needs one. An element-wise one has Broadcasts by default.
  Schema& Sizes(SizeRule rule);
  // An element-wise operator needs none. Any other that has none counts as mixing all positions of every axis.
  Schema& Axes(AxisRule rule);
  // For `inspect`. Without one, its arithmetic counts as nothing.
  Schema& Cost(CostRule rule);
  // For an operator, or a form of it, that ONNX gained after opset 21. It may be called several times.
  Schema& NeedsOpset(int64_t opset, NodeTest applies = Always);

  // What rewrites may do with it.

  // Passes elements on in whatever type they come, so it may be given float32 in the place of halves.
  Schema& MovesData();
  // Each element of the result is one of its first input's or, if it is variadic, of any input's.
  Schema& Selects(NodeTest when = Always);
  // The result is the first input under another shape.
  Schema& Reshapes(NodeTest when = Always);
  // It takes from its first input one position or one range along a single axis, as its other inputs say.
  Schema& PicksAlong(AxisChoice axis);
  // The result is the first input in another type.
  Schema& Casts();
  // It reads no element.
  Schema& ReadsOnlyShapes();
  // Its two inputs may change places.
  Schema& Commutes();
  // The result is zero where one of these inputs is. One that moves data needs not say so.
  Schema& KeepsZerosOf(std::initializer_list<int> inputs);
  // It keeps the rank, and treats all axes alike but for those that it is told. So a Transpose can pass it.
  Schema& WorksAlong(NamedAxesRule rule);
  // If its other inputs are constant, a selection of rows can pass it. An element-wise operator needs none.
  Schema& WorksByRows(RowRule rule);
  // The internal operator that does the same with the channels last.
  Schema& ChannelsLast(std::string type);
  // It takes a residual and an activation, and applies them to its result while that is in the cache.
  Schema& HasEpilogue(NodeTest when = Always);
  // Its input is a smaller form of its result. On constants it is folded only after the first stage of rewrites, which
  // so get the chance to compute on that form.
  Schema& Decompresses();
  // It gives floats of its first input's type, so a device may join it to a chain of element-wise operators.
  Schema& JoinsChains();

  const std::string& type() const { return type_; }
  bool is_dynamic() const { return dynamic_; }
  bool is_elementwise() const { return elementwise_; }
  bool is_random() const { return random_; }
  bool is_internal() const { return internal_; }
  bool is_custom() const { return custom_; }
  bool is_variadic() const { return inputs_.variadic; }
  bool joins_chains() const { return joins_chains_; }
  bool decompresses() const { return decompresses_; }
  bool casts() const { return casts_; }
  bool reads_only_shapes() const { return reads_only_shapes_; }
  bool commutes() const { return commutes_; }
  bool moves_data() const { return moves_data_; }
  bool widens_halves() const { return narrowed_outputs_ >= 0; }
  int narrowed_outputs() const { return narrowed_outputs_; }
  const TypeRule& type_rule() const { return type_rule_; }
  const SizeRule& size_rule() const { return size_rule_; }
  const AxisRule& axis_rule() const { return axis_rule_; }
  const CostRule& cost_rule() const { return cost_rule_; }
  const std::vector<OpsetNeed>& opset_needs() const { return opset_needs_; }
  const std::string& channels_last_type() const { return channels_last_type_; }
  // These answer for a node of this schema.
  bool selects(const Node& node) const { return selects_ && selects_(node); }
  bool reshapes(const Node& node) const { return reshapes_ && reshapes_(node); }
  bool has_epilogue(const Node& node) const { return has_epilogue_ && has_epilogue_(node); }
  std::optional<NamedAxes> named_axes(const Node& node) const {
    return works_along_ ? works_along_(node) : std::nullopt;
  }
  std::optional<Args> row_args(const Node& node) const { return row_rule_ ? row_rule_(node) : std::nullopt; }
  std::optional<int64_t> picked_axis(const Node& node) const {
    return picks_along_ ? picks_along_(node) : std::nullopt;
  }
  bool keeps_zeros_of(int input) const;
  bool ReadsValueOf(int input) const;
  bool IsOptionalOutput(size_t output) const;
  std::string InputName(int index) const;
  // The operands as they were registered: "(X, W, B?) -> (Y)".
  std::string Synopsis() const;

  // Check which operands are present, and return their number with any trailing optional ones that were not listed.
  size_t CheckInputs(const std::vector<bool>& present) const { return inputs_.Check(present, "input"); }
  size_t CheckOutputs(const std::vector<bool>& present) const { return outputs_.Check(present, "output"); }

  // Throws if an argument is bad, or is one that the operator does not read.
  std::unique_ptr<OperatorBase> Create(const Args& args) const;

 private:
  struct Operands {
    Operands(std::initializer_list<std::string_view> spellings);
    size_t Check(const std::vector<bool>& present, std::string_view role) const;
    std::string ToString() const;

    std::vector<std::string_view> names;
    std::vector<bool> optional;
    bool variadic = false;
  };

  std::string type_;
  Factory factory_;
  Operands inputs_ = {"X"};
  Operands outputs_ = {"Y"};
  std::vector<int> value_inputs_;
  TypeRule type_rule_;
  SizeRule size_rule_;
  AxisRule axis_rule_;
  CostRule cost_rule_;
  std::vector<OpsetNeed> opset_needs_;
  NodeTest selects_;
  NodeTest reshapes_;
  NodeTest has_epilogue_;
  NamedAxesRule works_along_;
  RowRule row_rule_;
  AxisChoice picks_along_;
  std::vector<int> zero_inputs_;
  std::string channels_last_type_;
  int narrowed_outputs_ = -1;
  bool moves_data_ = false;
  bool dynamic_;
  bool elementwise_ = false;
  bool random_ = false;
  bool internal_ = false;
  bool custom_ = false;
  bool joins_chains_ = false;
  bool decompresses_ = false;
  bool casts_ = false;
  bool reads_only_shapes_ = false;
  bool commutes_ = false;
};

}  // namespace caffe2_lite
