// Chooses and declares the inputs and outputs of an export.
#include <algorithm>
#include <utility>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/value_infos.h"
#include "caffe2_lite/execution/fact_analysis.h"
#include "caffe2_lite/execution/workspace_access.h"
#include "caffe2_lite/files/file_watch.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/net/dependencies.h"
#include "caffe2_lite/operator/registry.h"
#include "onnx_export/cut.h"
#include "onnx_export/export.h"
#include "operators/nn/conv.h"
#include "predictor/editing/export_nets.h"
#include "predictor/editing/weights.h"
#include "predictor/model_files/model_io.h"
#include "predictor/model_files/signature.h"
#include "predictor/tensor_files/declarations.h"

namespace caffe2_lite {
namespace {

bool IsTyped(const ValueInfo* info) { return info != nullptr && info->dtype != DType::kUndefined; }

bool IsConvolution(const Op& op) try {
  return FindArgs<ConvArgs>(*Registry::Global().SchemaOf(op).Create(op.args)) != nullptr;
} catch (const Error&) {
  return false;  // Its export reports that.
}

// What a convolution reads has the type and the rank of its weights.
ValueInfo ImpliedByReaders(const std::string& name, const Net& net, const FactAnalysis& facts) {
  for (const Op& op : net.ops) {
    if (op.inputs.size() > 1 && op.inputs[0] == name && IsConvolution(op)) {
      ValueInfo info = {.name = name, .dtype = facts.TypeOf(op.inputs[1])};
      if (const std::optional<int> rank = facts.RankOf(op.inputs[1])) info.shape.emplace(*rank);
      return info;
    }
    if (std::ranges::count(op.outputs, name) > 0) break;
  }
  return {name};
}

// Such as the mask of Caffe2's Dropout.
bool IsAlwaysEmpty(const std::string& name, const Net& net) {
  const auto writes = [&](const Op& op) { return std::ranges::count(op.outputs, name) > 0; };
  const auto last = std::find_if(net.ops.rbegin(), net.ops.rend(), writes);
  return last != net.ops.rend() && last->type == "Optional" && last->domain == kNativeDomain && last->inputs.empty();
}

// Runs as little of the init net as gives this blob.
Tensor InitialValue(const std::string& name, const Net& init) {
  Net part = {.name = init.name};
  for (const size_t position : OpsNeededFor(init, {}, {&name, 1}))
    part.ops.emplace_back(init.ops[position]).device.clear();
  Workspace workspace;
  WorkspaceAccess::RunOnce(workspace, part);
  return workspace.FetchBlob(name).tensor();
}

void CheckAgrees(const ValueInfo& given, const ValueInfo& implied) {
  const auto agree = [](const Dimension& a, const Dimension& b) { return !a.size || !b.size || a.size == b.size; };
  C2L_CHECK((!IsTyped(&implied) || given.dtype == implied.dtype) &&
                (!given.shape || !implied.shape || std::ranges::equal(*given.shape, *implied.shape, agree)),
            "the output ", Quoted(given.name), " is declared as ", Describe(given), " but is ", Describe(implied));
}

// Of nets that declare nothing. What the predict net reads before it writes it is an input, though it may be filled.
void AddDeclarations(const std::vector<ValueInfo>& infos, const ExportOptions& options, Net& predict) {
  const std::vector<std::string> read = FreeNames(predict);
  for (const ValueInfo& declared : infos) {
    const auto input = std::ranges::find(predict.input_info, declared.name, &ValueInfo::name);
    if (input != predict.input_info.end()) {
      if (!IsTyped(&*input) && !IsTyped(FindIn(options.inputs, input->name))) *input = declared;
    } else if (std::ranges::count(read, declared.name) > 0 && std::ranges::count(predict.outputs, declared.name) == 0) {
      predict.input_info.push_back(declared);
    } else {
      predict.output_info.push_back(declared);
    }
  }
}

class Export {
 public:
  Export(const NetPair& nets, const ExportOptions& options) : nets_(nets), signature_(nets), options_(options) {
    for (NameSet seen; const ValueInfo& given : options.inputs) {
      signature_.CheckName(given.name, "make an input of");
      C2L_CHECK(seen.Insert(given.name), "the input ", Quoted(given.name), " is given twice");
    }
    for (const ValueInfo& given : options.outputs.empty() ? signature_.outputs() : options.outputs) {
      for (std::string& name : signature_.Expand({&given.name, 1}, "export")) {
        const bool is_wanted = FindIn(options.outputs, name) != nullptr || IsTyped(signature_.FindOutput(name)) ||
                               !IsAlwaysEmpty(name, nets.predict);
        if (is_wanted && std::ranges::count(fetches_, name) == 0) fetches_.push_back(std::move(name));
      }
    }
    C2L_CHECK(!fetches_.empty(), "the model has no outputs; name some");
  }

  Net Run() {
    std::vector<std::string> feeds = signature_.RequiredInputs();
    for (const ValueInfo& given : options_.inputs) feeds.push_back(given.name);
    for (const ValueInfo& input : signature_.inputs()) {
      if (HasOnlyADefault(input)) feeds.push_back(input.name);
    }
    Net net = CutModel(nets_, feeds, fetches_);
    DeclareInputs(net);
    for (const ValueInfo& input : net.input_info) CheckStandIn(input, nets_.init);
    FactAnalysis facts;
    facts.AddNet(net);
    for (size_t i = 0; i < fetches_.size(); ++i) {
      net.output_info.push_back(Output(fetches_[i], facts.Declaration(net.outputs[i])));
      net.output_info.back().name = net.outputs[i];
    }
    return net;
  }

 private:
  bool IsCut() const {
    return !options_.outputs.empty() || std::ranges::any_of(options_.inputs, [&](const ValueInfo& given) {
      return signature_.FindInput(given.name) == nullptr;
    });
  }

  // An input of a Caffe2 net that is not declared anywhere, and that the init net fills.
  bool HasOnlyADefault(const ValueInfo& input) const {
    return input.has_default && !IsTyped(&input) && FindIn(options_.inputs, input.name) == nullptr;
  }

  void AddWithDefault(const std::string& name, Net& net) const {
    const Tensor value = InitialValue(name, nets_.init);
    net.inputs.push_back(name);
    net.input_info.push_back(DeclarationLike(name, value));
    net.ops.insert(net.ops.begin(), {"GivenTensorFill", {}, {name}, {{"values", value}}});
  }

  // The model's own come first. A whole model keeps those that nothing reads, so that its callers need not change.
  void DeclareInputs(Net& net) {
    const std::vector<std::string> needed = std::exchange(net.inputs, {});
    std::vector<ValueInfo> candidates = signature_.inputs();
    for (const ValueInfo& given : options_.inputs) {
      if (signature_.FindInput(given.name) == nullptr) candidates.push_back(given);
    }
    for (const ValueInfo& input : candidates) {
      const bool is_given = FindIn(options_.inputs, input.name) != nullptr;
      const auto is_default = [&](const Op& op) {
        return op.type == "GivenTensorFill" && op.outputs == std::vector{input.name};
      };
      const bool is_read = std::ranges::count(needed, input.name) > 0;
      C2L_CHECK(is_read || signature_.FindInput(input.name) != nullptr, "no output needs the input ",
                Quoted(input.name));
      if (HasOnlyADefault(input) && is_read) {
        AddWithDefault(input.name, net);
        continue;
      }
      if (input.has_default && !is_given && nets_.predict.metadata.lists_weights()) continue;
      const bool is_kept = input.has_default && !is_given ? IsTyped(&input) && std::ranges::any_of(net.ops, is_default)
                                                          : is_read || (!IsCut() && (IsTyped(&input) || is_given));
      if (!is_kept) continue;
      net.inputs.push_back(input.name);
      net.input_info.push_back(Input(input.name));
    }
  }

  // Of the whole model, with what is given about its own inputs.
  const FactAnalysis& WholeFacts() {
    if (whole_) return *whole_;
    FactAnalysis& facts = whole_.emplace();
    for (const Op& op : nets_.init.ops) facts.Add(op);
    for (const ValueInfo& input : signature_.inputs()) {
      if (HasOnlyADefault(input)) continue;
      const ValueInfo* const given = FindIn(options_.inputs, input.name);
      facts.Declare(IsTyped(given)    ? *given
                    : IsTyped(&input) ? input
                                      : ImpliedByReaders(input.name, nets_.predict, facts));
    }
    for (const Op& op : nets_.predict.ops) facts.Add(op);
    return facts;
  }

  ValueInfo Input(const std::string& name) {
    for (const ValueInfo* declared : {FindIn(options_.inputs, name), signature_.FindInput(name)}) {
      if (IsTyped(declared)) return *declared;
    }
    const bool is_own = signature_.FindInput(name) != nullptr;
    ValueInfo info = is_own ? ImpliedByReaders(name, nets_.predict, WholeFacts()) : WholeFacts().Declaration(name);
    C2L_CHECK(HasTypeAndRank(info), "the type and the rank of the input ", Quoted(name),
              " are not known; declare them, as in ", name, ":float32[N,3]");
    return info;
  }

  // What the model declares need not hold for other inputs than its own.
  ValueInfo Output(const std::string& name, const ValueInfo& implied) {
    if (const ValueInfo* given = FindIn(options_.outputs, name); IsTyped(given)) {
      CheckAgrees(*given, implied);
      return *given;
    }
    const bool has_new_inputs = std::ranges::any_of(options_.inputs, [&](const ValueInfo& given) {
      const ValueInfo* const own = signature_.FindInput(given.name);
      return IsTyped(&given) && (own == nullptr || own->dtype != given.dtype || own->shape != given.shape);
    });
    if (const ValueInfo* declared = signature_.FindOutput(name); IsTyped(declared) && !has_new_inputs) return *declared;
    if (HasTypeAndRank(implied)) return implied;
    // A cut hides what a subnet or a shape before it tells.
    ValueInfo info = WholeFacts().Declaration(name);
    if (const ValueInfo* declared = signature_.FindOutput(name); declared != nullptr && !IsTyped(&info))
      info = *declared;
    if (info.shape) info.shape.emplace(info.shape->size());
    C2L_CHECK(HasTypeAndRank(info) || info.kind != Blob::Kind::kTensor, "the type and the rank of the output ",
              Quoted(name), " are not known; declare them, as in ", name, ":float32[N,3], or leave it out");
    return info;
  }

  const NetPair& nets_;
  Signature signature_;
  const ExportOptions& options_;
  std::vector<std::string> fetches_;
  std::optional<FactAnalysis> whole_;
};

}  // namespace

void ExportNets(const NetPair& nets, const std::filesystem::path& path, const ExportOptions& options) {
  WriteOnnx(Export(nets, options).Run(), path);
}

void ExportModel(const std::filesystem::path& from, const std::filesystem::path& to, const ExportOptions& options,
                 const Options& loading) {
  RetryWhileFilesChange([&] {
    ReadModel model = LoadModelToRead(from, loading);
    // A cut may leave out an operator that is not supported, but a newer opset, which is listed first, concerns all.
    if (!model.problems.empty() && !loading.newer_opsets) {
      Options lenient = loading;
      lenient.newer_opsets = true;
      C2L_CHECK(LoadModelToRead(from, lenient).problems.size() == model.problems.size(), model.problems[0]);
    }
    Net& predict = model.nets.predict;
    const auto is_open = [&](const ValueInfo& input) {
      return !IsTyped(&input) && !IsTyped(FindIn(options.inputs, input.name));
    };
    if (std::ranges::any_of(predict.input_info, is_open)) AddDeclarations(DeclarationsBeside(from), options, predict);
    try {
      ExportNets(model.nets, to, options);
    } catch (const Error& error) {
      if (model.problems.empty()) throw;
      Fail(error, "\nThe model has what is not supported:\n  ", Join(model.problems, "\n  "));
    }
  });
}

}  // namespace caffe2_lite
