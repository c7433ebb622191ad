// How each native operator becomes ONNX's.
#pragma once

#include <string>
#include <string_view>

#include "onnx_export/exporter.h"
#include "operators/nn/matmul.h"

namespace caffe2_lite::onnx_export {

// An operator that has no rule of its own is ONNX's of the same name. Throws if there is none.
const Rule& FindRule(const std::string& type);

// Of one of ONNX's operators: "ai.onnx", "ai.onnx.ml", ... Empty if there is no such type.
std::string_view DomainOf(std::string_view type);

// block_rules.cc
void ExportDequantizeBlocks(Exporter& op);
void ExportDequantizeBnb4(Exporter& op);
// For an FC along the last axis. Returns false, having emitted nothing, unless its weights are in blocks that ONNX
// Runtime multiplies as they are.
bool ExportBlockQuantizedFC(Exporter& op, const FcArgs& args);

// cell_rules.cc
void ExportGruReset(Exporter& op);
void ExportGruUnit(Exporter& op);
void ExportLstmUnit(Exporter& op);

// control_rules.cc
void ExportIf(Exporter& op);
void ExportLoop(Exporter& op);
void ExportOptional(Exporter& op);
void ExportScan(Exporter& op);
void ExportSequenceConstruct(Exporter& op);
void ExportSequenceMap(Exporter& op);

// math_rules.cc
void ExportAffine(Exporter& op);
void ExportBatchMatMul(Exporter& op);
void ExportChannelMoments(Exporter& op);
void ExportFullyConnected(Exporter& op);
void ExportGroupNormalization(Exporter& op);
void ExportScaledTanh(Exporter& op);
void ExportSparseLengthsSum(Exporter& op);
void ExportSum(Exporter& op);
void ExportSwish(Exporter& op);
void ExportWidenHalves(Exporter& op);

// recurrent_rules.cc
void ExportRecurrentNetwork(Exporter& op);

}  // namespace caffe2_lite::onnx_export
