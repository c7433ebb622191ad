// Which of Caffe2's operators are known, and how each becomes native operators.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "operators/caffe2/lowering.h"

namespace caffe2_lite::caffe2 {

// Throws if the type is not known.
const Rule& FindRule(const std::string& type);

// What an operator's use of a blob says about whether that is an input of the model.
enum class Role : uint8_t {
  kOther,
  kLayer,       // The inputs after its first are parameters.
  kBroadcasts,  // One element can stand for many in each input.
};
Role RoleOf(std::string_view type);

// Sorted.
std::vector<std::string_view> Types();

// fill_rules.cc
// The element type that an argument gives by Caffe2's number or name.
DType TypeArgument(const Args& args, std::string_view name, std::optional<DType> fallback = {});
void LowerGivenTensorFill(Lowering& op, DType dtype);
void LowerByteStringFill(Lowering& op);
void LowerConstantFill(Lowering& op);
void LowerGaussianFill(Lowering& op);
void LowerUniformFill(Lowering& op);
void LowerRange(Lowering& op);

// layer_rules.cc
void LowerAffineChannel(Lowering& op);
void LowerBatchMatMul(Lowering& op);
void LowerDropout(Lowering& op);
void LowerElementwiseLinear(Lowering& op);
void LowerFullyConnected(Lowering& op);
void LowerInstanceNorm(Lowering& op);
void LowerLayerNorm(Lowering& op);
void LowerLrn(Lowering& op);
void LowerMatMul(Lowering& op);
void LowerPRelu(Lowering& op);
void LowerSoftmax(Lowering& op);
void LowerSpatialBN(Lowering& op);

// layout.cc
// Both keep the other axes in their order. `rank` is that of the blob, if the rule knows it.
std::string ToChannelsFirst(Lowering& op, const std::string& blob, std::optional<int> rank = {});
std::string ToChannelsLast(Lowering& op, const std::string& blob, std::optional<int> rank = {});
// Finishes with a native operator whose first input and output have their channels first, whatever `order` says.
void FinishInOrder(Lowering& op, const std::string& type, std::vector<std::string> inputs, Args args,
                   std::optional<int> rank = {});
// `b`, such that broadcasting lines its first axis up with `axis` of `a`. One element lines up anywhere.
std::string Aligned(Lowering& op, const std::string& b, const std::string& a, int64_t axis);

// math_rules.cc
void LowerArgMax(Lowering& op);
void LowerATen(Lowering& op);
void LowerBinary(Lowering& op);
void LowerCast(Lowering& op);
void LowerClip(Lowering& op);
void LowerPow(Lowering& op);
void LowerReduction(Lowering& op);
void LowerSelu(Lowering& op);
void LowerTopK(Lowering& op);
void LowerWhere(Lowering& op);

// recurrent_network.cc
void LowerRecurrentNetwork(Lowering& op);

// sequence_rules.cc
// Whether each step of each sample of a sequence [T, N, D] is within its length, as [T, N, 1].
std::string WithinLengths(Lowering& op, const std::string& sequence, const std::string& lengths);
void LowerGruUnit(Lowering& op);
void LowerLstmUnit(Lowering& op);
void LowerReversePackedSegs(Lowering& op);
void LowerSequencePadding(Lowering& op);
void LowerSparseLengthsMean(Lowering& op);
void LowerSparseLengthsSum(Lowering& op);
void LowerSparseLengthsWeightedSum(Lowering& op);

// tensor_rules.cc
// As a scalar of bool.
std::string HasElements(Lowering& op, const std::string& blob);
void LowerChannelShuffle(Lowering& op);
void LowerConcat(Lowering& op);
void LowerDims(Lowering& op);
void LowerGather(Lowering& op, int64_t axis);
void LowerReshape(Lowering& op);
void LowerScatterAssign(Lowering& op);
void LowerShape(Lowering& op);
void LowerSlice(Lowering& op);
void LowerSplit(Lowering& op);
void LowerTile(Lowering& op);
void LowerTranspose(Lowering& op);

// window_rules.cc
void LowerConv(Lowering& op);
void LowerConvTranspose(Lowering& op);
void LowerPadImage(Lowering& op);
void LowerPool(Lowering& op, const std::string& type);
void LowerResizeNearest(Lowering& op);

}  // namespace caffe2_lite::caffe2
