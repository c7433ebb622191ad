// The questions that many rewrites ask of a graph, and the edits that they share.
#pragma once

#include <optional>
#include <string_view>

#include "caffe2_lite/graph/graph.h"
#include "operators/cpu/simd/activation.h"

namespace caffe2_lite {

// The producer of `value` if it is of this type and only `reader` can observe the value. Otherwise null.
Node* PrivateProducer(const Value& value, std::string_view type, const Node& reader);

// Whether all outputs but the first are left out.
bool HasOneOutput(const Node& node);

// The value of a constant float32 of one element, if broadcasting it against `partner` cannot raise that one's rank.
std::optional<float> ScalarBeside(const Value& constant, const Value& partner);

// An operand of a binary operator, and the scalar that is the other one.
struct WithScalar {
  Value* operand;
  float scalar;
};
// Matches `operand OP scalar` and, for Add and Mul, `scalar OP operand`.
std::optional<WithScalar> SplitScalar(const Node& node);
// Matches a product with a constant, however it is written: Mul, Div or Scale.
std::optional<WithScalar> AsScaling(const Node& node);

// Whether `value` is the product of `root` with itself, or its second power.
bool IsSquareOf(const Value& value, const Value& root);

// What an activation computes, or a Clip whose bounds are constant.
std::optional<Activation> ConstantActivation(const Node& node);

// The permutation of a Transpose. Empty if it is a reversal of an unknown number of axes.
Shape PermOf(const Node& transpose);

// The permutation that moves the last axis to second place.
Shape ToChannelsFirst(int rank);

// The types that the float32 kernels serve.
bool ComputesInFloat32(DType dtype);

// Adds a Transpose of `value` before `before`.
Value& InsertTranspose(Graph& graph, const Node& before, Value& value, Shape perm);
// Replaces `node` with a Transpose of each result of `spec`. Those have the origin of `origin`, if that is given.
void ReplaceWithTransposed(Graph& graph, Node& node, NodeSpec spec, const Shape& perm, const Node* origin = nullptr);
// Replaces `node` with one of `type` whose first input and output have their channels last.
void WrapInTransposes(Graph& graph, Node& node, std::string_view type, int rank);
Value& AddInts(Graph& graph, const Shape& values);

// How an FC or a convolution, transposed or not, has its weights.
struct LayerForm {
  static std::optional<LayerForm> Of(const Node& node);

  // `w` must have two axes at least.
  int64_t OutputChannels(const Shape& w) const { return transposed ? CheckedMul(w[1], groups) : w[0]; }

  bool is_fc;
  bool transposed;  // The input channels come first.
  int64_t groups;
};

}  // namespace caffe2_lite
