#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/net/net.h"

namespace caffe2_lite {

// The types, ranks and symbolic sizes of a net's blobs, as its operators are added in order. They come from the same
// rules as those of a Graph's values. The importer, the lowering of Caffe2's operators, the export and `inspect` all
// ask this.
//
// It goes on past an operator that is unknown or invalid, whose results are then unknown.
class FactAnalysis {
 public:
  enum class Reach : uint8_t {
    // No weight's elements are trusted, since a feed may stand in for any. Subnets are not looked into.
    kShapes,
    // Shape arithmetic is carried out, and an operator whose operands all have fixed sizes is prepared.
    kValues,
  };
  using Observer = std::function<void(const Node&)>;

  explicit FactAnalysis(Reach reach = Reach::kValues);
  // For a subnet, which also sees the blobs of `outer`. That must outlive it.
  explicit FactAnalysis(const FactAnalysis* outer);

  // Shows it each valid operator that is added from now on, those of subnets too, with the facts of its operands.
  void Observe(Observer observer);

  // Whatever the declaration leaves open becomes unknown. Free dimensions of one name are taken to have one size.
  void Declare(const ValueInfo& info);
  void Declare(const std::string& name, const TensorInfo& info);
  void Forget(const std::string& name) { Bind(name, {}); }

  // Returns the operator's multiply-adds, if they are known.
  std::optional<double> Add(const Op& op);
  // Throws, and adds nothing, unless the operator exists and its operands and arguments are valid.
  std::optional<double> AddValid(const Op& op);

  // Declares the net's inputs, and adds its operators. A default says nothing of what is fed in its place.
  void AddNet(const Net& net);

  // Whether the name is in scope, and whether it is bound here and not further out.
  bool Has(std::string_view name) const { return FindInScope(name) != nullptr; }
  bool HasOwn(std::string_view name) const { return scope_.Find(name) != nullptr; }

  // These also answer for the blobs inside subnets, unless the name is in scope.
  const Fact& Of(std::string_view name) const;
  DType TypeOf(std::string_view name) const { return Of(name).dtype; }
  std::optional<int> RankOf(std::string_view name) const { return Of(name).rank; }
  // Null unless the type and every size are known.
  const TensorInfo* InfoOf(std::string_view name) const;
  const Shape* ShapeOf(std::string_view name) const;
  // Null unless the elements are known too.
  const Tensor* ValueOf(std::string_view name) const;
  // A free dimension has a name if it is one of a declared blob.
  ValueInfo Declaration(const std::string& name) const;

 private:
  struct Entry {
    Value value;
    std::optional<TensorInfo> info = {};
  };
  struct Shared;

  Entry* FindInScope(std::string_view name) const;
  const Entry* Find(std::string_view name) const;
  Entry& NewEntry(const std::string& name) const;
  Entry& Bind(const std::string& name, Fact fact);
  void Settle(Entry& entry, Fact fact) const;
  // The results of a subnet. Adds its multiply-adds to `cost`.
  std::vector<Fact> Trace(const Net& subnet, std::vector<Fact> parameters, std::optional<double>& cost) const;
  void Prepare(const Node& node, const std::vector<Entry*>& inputs, std::vector<Fact>& results) const;

  std::shared_ptr<Shared> shared_;
  const FactAnalysis* outer_ = nullptr;
  NameMap<Entry*> scope_;
};

}  // namespace caffe2_lite
