// Mutating a graph so that it mostly stays one, and the engine gets past parsing.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "tests/fuzz/mutation/bytes.h"
#include "tests/fuzz/mutation/fields.h"
#include "tests/fuzz/mutation/tensors.h"

namespace caffe2_lite::fuzz {

// A Dialect names the messages Model, Node, Attribute and StoredTensor, and gives access to their parts; see
// onnx_mutator.cc. A model's operands are its named tensors, each of which is either fed or constant.
//
// Most of a corpus ends in an error, and most of its time goes to the large graphs. So the mutator keeps donors: a
// sample of the models that ran, by operator type. It takes operators and attributes from them, and mostly starts from
// one.
template <class Dialect>
class GraphMutator {
 public:
  void Remember(std::string_view bytes) {
    if (!donor_.ParsePartialFromArray(bytes.data(), static_cast<int>(bytes.size()))) return;
    if (Dialect::Nodes(donor_).empty()) return;
    Dice dice(std::hash<std::string_view>()(bytes));
    Sample& sample = donors_[Dialect::TypeOf(dice.Pick(Dialect::Nodes(donor_)))];
    if (++sample.offered <= kDonorsPerType) {
      sample.models.emplace_back(bytes);
    } else if (const int place = dice.Below(sample.offered); place < kDonorsPerType) {
      sample.models[place] = bytes;
    }
  }

  // Returns nothing if the bytes are no model.
  std::string Mutate(std::string_view bytes, Dice& dice) {
    if (!donors_.empty() && !dice.OneIn(6)) {
      const std::vector<std::string>& models = dice.Pick(donors_).second.models;
      bytes = std::min<std::string_view>(dice.Pick(models), dice.Pick(models),
                                         [](auto a, auto b) { return a.size() < b.size(); });
    }
    if (!model_.ParsePartialFromArray(bytes.data(), static_cast<int>(bytes.size()))) return {};
    dice_ = &dice;
    do {
      try {
        MutateOnce();
      } catch (const Error&) {
        MutateAnyField(model_, dice);
      }
    } while (dice.OneIn(2));
    return model_.SerializePartialAsString();
  }

 private:
  using Model = typename Dialect::Model;
  using Node = typename Dialect::Node;
  using Attribute = typename Dialect::Attribute;
  using StoredTensor = typename Dialect::StoredTensor;

  static constexpr int kDonorsPerType = 48;
  static constexpr std::array kVastBits = {26, 31, 32, 40, 56, 62};

  struct Sample {
    std::vector<std::string> models;
    int offered = 0;
  };

  void MutateOnce() {
    using Self = GraphMutator;
    static constexpr std::array<std::pair<int, void (Self::*)()>, 16> kPercentages = {{
        {17, &Self::ChangeAttribute},
        {8, &Self::BorrowAttribute},
        {2, &Self::DropAttribute},
        {11, &Self::ChangeShape},
        {4, &Self::MakeEmptyAndVast},
        {9, &Self::ChangeSizeEverywhere},
        {13, &Self::ChangeValues},
        {6, &Self::ChangeType},
        {3, &Self::ChangeOperator},
        {5, &Self::Rewire},
        {3, &Self::AddOperand},
        {2, &Self::ChangeOutputs},
        {5, &Self::Splice},
        {4, &Self::ToggleFed},
        {3, &Self::ChangeVersion},
        {5, &Self::ChangeAnything},
    }};
    int roll = dice_->Below(100);
    for (const auto& [percentage, mutation] : kPercentages) {
      if (roll < percentage) return (this->*mutation)();
      roll -= percentage;
    }
  }

  auto& Pick(auto&& range) {
    C2L_CHECK(!range.empty(), "there is nothing to mutate");
    return dice_->Pick(range);
  }
  template <class T>
  T& Some() {
    std::vector<T*> found = AllOfType<T>(model_);
    std::erase(found, static_cast<Message*>(&model_));
    return *Pick(found);
  }

  // A node of a remembered model, which is then in `donor_`. It is of this type if one is remembered.
  Node& Donate(const std::string& type = "") {
    const auto found = donors_.find(type);
    const auto& [chosen, sample] = found != donors_.end() && !type.empty() ? *found : Pick(donors_);
    C2L_CHECK(donor_.ParsePartialFromString(Pick(sample.models)), "a remembered model does not parse");
    std::vector<Node*> nodes;
    for (Node& node : Dialect::Nodes(donor_)) {
      if (Dialect::TypeOf(node) == chosen) nodes.push_back(&node);
    }
    return *Pick(nodes);
  }

  std::string SomeName() {
    const Node& node = Some<Node>();
    return Pick(dice_->OneIn(2) ? node.input() : node.output());
  }
  std::string NewName() { return StrCat("n", dice_->Below(100000)); }

  void ChangeAttribute() {
    auto& attribute = Some<Attribute>();
    std::vector<const google::protobuf::FieldDescriptor*> fields;
    attribute.GetReflection()->ListFields(attribute, &fields);
    std::erase_if(fields, [](const auto* field) { return field->name() == "name" || field->name() == "type"; });
    MutateField(attribute, *Pick(fields), *dice_);
  }

  void BorrowAttribute() {
    Node& node = Some<Node>();
    const Attribute& borrowed = Pick(Dialect::Attributes(Donate(dice_->OneIn(8) ? "" : Dialect::TypeOf(node))));
    auto& attributes = Dialect::Attributes(node);
    const auto same = std::ranges::find(attributes, borrowed.name(), &Attribute::name);
    (same != attributes.end() ? *same : *attributes.Add()) = borrowed;
  }

  void DropAttribute() {
    auto& attributes = Dialect::Attributes(Some<Node>());
    if (!attributes.empty()) attributes.DeleteSubrange(dice_->Below(attributes.size()), 1);
  }

  static void Replace(StoredTensor& stored, const Tensor& tensor) { stored = Dialect::Encode(tensor, stored.name()); }

  void ChangeShape() {
    auto& stored = Some<StoredTensor>();
    Replace(stored, WithOtherShape(Dialect::Decode(stored), *dice_));
  }

  // Keeps the tensors in agreement, as a change to only one seldom does.
  void ChangeSizeEverywhere() {
    const auto& chosen = Some<StoredTensor>();
    const int64_t old = Pick(chosen.dims());
    const bool is_empty = std::ranges::count(chosen.dims(), 0) > 0;
    const int64_t size = is_empty && old != 0 && dice_->OneIn(2) ? dice_->Integer(old) : SomeSize(old, *dice_);
    for (StoredTensor* stored : AllOfType<StoredTensor>(model_)) {
      Shape shape(stored->dims().begin(), stored->dims().end());
      if (std::ranges::count(shape, old) == 0 || dice_->OneIn(10)) continue;
      for (int64_t& dimension : shape) dimension = dimension == old && !dice_->OneIn(10) ? size : dimension;
      Replace(*stored, Resized(Dialect::Decode(*stored), shape));
    }
  }

  // An empty tensor takes no memory, whatever its other sizes are.
  void MakeEmptyAndVast() {
    const int64_t vast = int64_t{1} << dice_->Pick(kVastBits);
    const auto& chosen = Some<StoredTensor>();
    C2L_CHECK(chosen.dims_size() >= 2, "it has too few axes");
    const int emptied = dice_->Below(chosen.dims_size());
    const int grown = (emptied + 1 + dice_->Below(chosen.dims_size() - 1)) % chosen.dims_size();
    const auto old = chosen.dims();
    for (StoredTensor* stored : AllOfType<StoredTensor>(model_)) {
      Shape shape(stored->dims().begin(), stored->dims().end());
      if (std::ranges::equal(shape, old)) {
        shape[emptied] = 0;
        shape[grown] = vast;
      } else if (const auto same = std::ranges::find(shape, old[emptied]); same != shape.end() && !dice_->OneIn(3)) {
        *same = 0;
        std::ranges::replace(shape, old[grown], vast);
      }
      Replace(*stored, Resized(Dialect::Decode(*stored), shape));
    }
  }

  void ChangeValues() {
    // A small tensor is more likely to hold sizes or indices.
    auto* stored = std::ranges::min({&Some<StoredTensor>(), &Some<StoredTensor>()}, {}, &StoredTensor::ByteSizeLong);
    Replace(*stored, WithOtherValues(Dialect::Decode(*stored), *dice_));
  }

  void ChangeType() {
    const auto* chosen = &Some<StoredTensor>();
    const auto old = chosen->data_type();
    const DType dtype = SomeType(*dice_);
    const bool all = !dice_->OneIn(3);
    for (StoredTensor* stored : AllOfType<StoredTensor>(model_)) {
      if (all ? stored->data_type() == old : stored == chosen)
        Replace(*stored, Retyped(Dialect::Decode(*stored), dtype));
    }
  }

  void ChangeOperator() {
    Node& node = Some<Node>();
    Node changed = Donate();
    *changed.mutable_input() = node.input();
    *changed.mutable_output() = node.output();
    if (dice_->OneIn(3)) Dialect::Attributes(changed) = Dialect::Attributes(node);
    node = changed;
    Dialect::ImportDomains(model_, donor_);
  }

  void Rewire() {
    auto& inputs = *Some<Node>().mutable_input();
    const std::string name = dice_->OneIn(4) ? "" : SomeName();
    switch (dice_->Below(inputs.empty() ? 1 : 5)) {
      case 0: *inputs.Add() = name; break;
      case 1: inputs.RemoveLast(); break;
      default: Pick(inputs) = name;
    }
  }

  std::string Adopt(const StoredTensor& operand) {
    StoredTensor copy = operand;
    copy.set_name(NewName());
    Dialect::AddOperand(model_, copy);
    return copy.name();
  }

  void AddOperand() {
    Node& node = Some<Node>();
    Donate(Dialect::TypeOf(node));
    const std::string name = Adopt(Pick(Dialect::Operands(donor_)));
    (node.input().empty() || dice_->OneIn(2) ? *node.add_input() : Pick(*node.mutable_input())) = name;
  }

  void ChangeOutputs() {
    auto& outputs = *Some<Node>().mutable_output();
    switch (dice_->Below(4)) {
      case 0: Dialect::AddOutput(model_, *outputs.Add() = NewName()); break;
      case 1: Dialect::AddOutput(model_, SomeName()); break;
      default: {
        std::string& output = Pick(outputs);
        Dialect::DropOutput(model_, output);
        if (dice_->OneIn(2)) output.clear();
      }
    }
  }

  // Appends a donor's node with its operands. Its first input is mostly what the last node gives.
  void Splice() {
    auto& nodes = Dialect::Nodes(model_);
    C2L_CHECK(!nodes.empty(), "there is nothing to follow");
    const std::string last = Pick(nodes.rbegin()->output());
    Node node = Donate();
    const auto& operands = Dialect::Operands(donor_);
    for (bool first = true; std::string & input : *node.mutable_input()) {
      const auto operand = std::ranges::find(operands, input, &StoredTensor::name);
      if (std::exchange(first, false) && !dice_->OneIn(4)) {
        input = last;
      } else if (!input.empty()) {
        input = operand != operands.end() ? Adopt(*operand) : SomeName();
      }
    }
    // What is no longer an output can be fused away.
    if (!dice_->OneIn(4)) Dialect::DropOutput(model_, last);
    for (std::string& output : *node.mutable_output()) Dialect::AddOutput(model_, output = NewName());
    *nodes.Add() = node;
    Dialect::ImportDomains(model_, donor_);
  }

  void ToggleFed() { Dialect::ToggleFed(model_, Pick(Dialect::Operands(model_)).name()); }
  void ChangeVersion() { Dialect::ChangeVersion(model_, *dice_); }
  void ChangeAnything() { MutateAnyField(model_, *dice_); }

  Model model_;
  Model donor_;
  Dice* dice_ = nullptr;
  std::map<std::string, Sample> donors_;
};

// Removes the elements of a repeated field for which `matches` holds, and says whether there were any.
bool RemoveFrom(auto& list, auto matches) {
  const auto end = std::remove_if(list.begin(), list.end(), matches);
  const bool found = end != list.end();
  list.erase(end, list.end());
  return found;
}

}  // namespace caffe2_lite::fuzz
