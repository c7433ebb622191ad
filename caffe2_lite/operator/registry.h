// The operators and rewrites that the engine knows.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "caffe2_lite/net/net.h"
#include "caffe2_lite/operator/rewrite.h"
#include "caffe2_lite/operator/schema.h"

namespace caffe2_lite {

class Registry {
 public:
  // The core names no operator. Whoever defines some makes one of these at namespace scope, and Global calls `add`.
  struct Provider {
    explicit Provider(void (*add)(Registry&));
  };
  // Replaces Caffe2's operators with native ones. The result is right as long as `weights` keep their shapes.
  using Caffe2Lowering = Net (*)(Net net, const TensorMap& weights);

  // What the providers add. It is filled on first use.
  static const Registry& Global();

  // Registers the operator class T, which is built as `T(args, extra...)`, or as `T(extra...)` if it has no arguments.
  template <class T, class... Extra>
  Schema& Add(std::string type, Extra... extra) {
    auto factory = [=](const Args& args) -> std::unique_ptr<OperatorBase> {
      if constexpr (std::is_constructible_v<T, const Args&, Extra...>) {
        return std::make_unique<T>(args, extra...);
      } else {
        return std::make_unique<T>(extra...);
      }
    };
    return Add(Schema(std::move(type), factory, std::is_base_of_v<DynamicOperator, T>));
  }
  Schema& Add(Schema schema);
  void Add(Rewrite rewrite) { rewrites_.push_back(std::move(rewrite)); }
  void SetCaffe2Lowering(Caffe2Lowering lowering) { caffe2_lowering_ = lowering; }

  // Null if there is no such type.
  const Schema* Find(std::string_view type) const;

  // The schema of an operator in a net. Throws if it has none.
  const Schema& SchemaOf(const Op& op) const;

  // Throws unless the operator exists and its operands and arguments are valid. Does not look into subnets.
  void Validate(const Op& op) const;

  Net LowerCaffe2(Net net, const TensorMap& weights) const;

  const std::map<std::string, Schema, std::less<>>& schemas() const { return schemas_; }
  const std::vector<Rewrite>& rewrites() const { return rewrites_; }

 private:
  std::map<std::string, Schema, std::less<>> schemas_;
  std::vector<Rewrite> rewrites_;
  Caffe2Lowering caffe2_lowering_ = nullptr;
};

}  // namespace caffe2_lite
