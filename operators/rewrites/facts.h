#pragma once

#include <optional>
#include <string>

#include "caffe2_lite/execution/shape_inference.h"
#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

// What is certain about the blobs of a net, for any sizes of its free dimensions, as its operators are added in order.
// The blobs of subnets are among them, and hide outer ones of the same names.
class Facts {
 public:
  Facts();

  // Whatever the declaration leaves open becomes unknown.
  void Declare(const ValueInfo& info);
  // An operator that is unknown or invalid leaves its results unknown.
  void Add(const Op& op);

  DType TypeOf(const std::string& name) const;
  std::optional<int> RankOf(const std::string& name) const;
  // Null unless every size is known.
  const Shape* ShapeOf(const std::string& name) const;
  // Null unless the elements are known too.
  const Tensor* ValueOf(const std::string& name) const { return shapes_.FindValue(name); }

 private:
  Value& Read(const std::string& name);
  void Bind(const std::string& name, DType dtype, std::optional<int> rank);
  void AddNode(const Op& op);
  void AddListLengths(const Op& op);
  void AddSubnets(const Op& op);
  void AddScan(const Op& op);

  ShapeInference shapes_;
  Runtime runtime_;
  Graph graph_;
  NameMap<Value*> values_;
};

}  // namespace caffe2_lite
