#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/operator/operator.h"

namespace caffe2_lite {

class AxisContext;
struct Node;

// The element type of an output, from those of the inputs as far as they are known, or else DType::kUndefined.
using TypeRule = std::function<DType(const Node&, size_t output)>;
// What becomes of the positions along an axis of the inputs. See axis_rule.h.
using AxisRule = std::function<void(AxisContext&)>;

// What the engine knows about an operator type without building one.
class Schema {
 public:
  using Factory = std::function<std::unique_ptr<OperatorBase>(const Args&)>;

  Schema(std::string type, Factory factory, bool dynamic);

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
  // See type_rule.h. An operator that widens halves or moves data needs none if its results have its first input's
  // type.
  Schema& Types(TypeRule rule);
  // An element-wise operator needs none. Any other that has none counts as mixing all positions of every axis.
  Schema& Axes(AxisRule rule);
  // Passes elements on in whatever type they come, so it may be given float32 in the place of halves.
  Schema& MovesData();

  const std::string& type() const { return type_; }
  bool is_dynamic() const { return dynamic_; }
  bool is_elementwise() const { return elementwise_; }
  bool is_random() const { return random_; }
  bool is_internal() const { return internal_; }
  bool moves_data() const { return moves_data_; }
  bool widens_halves() const { return narrowed_outputs_ >= 0; }
  int narrowed_outputs() const { return narrowed_outputs_; }
  const TypeRule& type_rule() const { return type_rule_; }
  const AxisRule& axis_rule() const { return axis_rule_; }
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
  AxisRule axis_rule_;
  int narrowed_outputs_ = -1;
  bool moves_data_ = false;
  bool dynamic_;
  bool elementwise_ = false;
  bool random_ = false;
  bool internal_ = false;
};

}  // namespace caffe2_lite
