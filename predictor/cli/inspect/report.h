// What "c2l inspect" knows of a model, whatever form it is shown in.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "predictor/calls/model.h"
#include "predictor/cli/inspect/placement_text.h"
#include "predictor/model_files/model_io.h"

namespace caffe2_lite::cli {

struct ListedOp {
  size_t number;  // Its position in its net.
  Op op;
  std::optional<double> flops = {};
  std::string placement = {};
};

struct ReportRequest {
  std::filesystem::path path;
  DimensionSizes sizes;
  Options options;
  bool is_rewritten;
  bool has_placement;
};

class Report {
 public:
  struct File {
    std::string path;
    size_t bytes;
    std::string sha256;
  };

  struct Weight {
    std::string name;
    Tensor tensor;
  };

  // Of the stored weights.
  struct Parameters {
    int64_t elements = 0;
    size_t bytes = 0;
  };

  struct Arithmetic {
    double flops = 0;
    int64_t uncounted = 0;  // Operators whose count is not known.
  };

  // The working memory of one call, without the weights and the inputs.
  struct Memory {
    std::optional<size_t> bytes = {};
    std::string caveat = {};  // Why there is no figure, or why it is not all.
  };

  explicit Report(const ReportRequest& request);

  const Signature& signature() const { return signature_; }
  const NetPair& nets() const { return read_.nets; }
  std::vector<std::string> problems() const;
  bool is_rewritten() const { return request_.is_rewritten; }
  // As written, or as they run.
  const std::vector<ListedOp>& predict_ops() const { return predict_ops_; }
  const std::vector<ListedOp>& init_ops() const { return init_ops_; }
  const std::vector<Weight>& stored_weights() const { return stored_weights_; }
  Parameters CountParameters() const;
  const Arithmetic& arithmetic() const { return arithmetic_; }
  const std::string& placement_summary() const { return placement_summary_; }
  // The size of each free dimension of the inputs, for which shapes and costs hold.
  DimensionSizes FreeDimensions() const;

  // The net as written has these shapes. After rewrites only constants' are known. Null if not known.
  const TensorInfo* ShapeOf(const std::string& name) const;

  // Null unless it is rewritten.
  const Program* program() const { return is_rewritten() ? &model_->main_program() : nullptr; }

  // These two take time.
  std::vector<File> HashFiles() const;
  Memory PlanMemory() const;

 private:
  std::shared_ptr<const Model> LoadForPlanning() const;
  void ListRewritten();

  ReportRequest request_;
  ReadModel read_;
  Signature signature_;
  FactAnalysis shapes_;
  std::vector<ListedOp> init_ops_;
  std::vector<ListedOp> predict_ops_;
  std::vector<Weight> stored_weights_;
  Arithmetic arithmetic_;
  std::shared_ptr<const Model> model_;
  NameMap<TensorInfo> rewritten_shapes_;
  std::string placement_summary_;
};

// The name under which a value of a rewritten Graph is shown. One that a rewrite made may have only a number.
std::string NameOf(const Value& value);

// "FC, Relu -> PackedFC".
std::string EditsText(const Graph::Edits& edits);

}  // namespace caffe2_lite::cli
