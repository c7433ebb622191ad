#include "onnx_import/inline_functions.h"

#include <algorithm>
#include <unordered_map>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

// Roughly the memory that a copy takes, here or in the translation. Tensors are shared.
size_t Footprint(const std::string& text) { return sizeof(std::string) + text.size(); }
size_t Footprint(const ValueInfo& info) { return sizeof(info) + info.name.size(); }
size_t Footprint(const std::pair<std::string, Tensor>& initializer) {
  return sizeof(OnnxNode) + initializer.first.size();
}
size_t Footprint(const OnnxAttribute& attribute);
size_t Footprint(const OnnxNode& node);

template <class T>
size_t Footprint(const std::vector<T>& items) {
  if constexpr (std::is_arithmetic_v<T>) {
    return items.size() * sizeof(T);
  } else {
    size_t bytes = 0;
    for (const T& item : items) bytes += Footprint(item);
    return bytes;
  }
}

size_t Footprint(const OnnxAttribute& attribute) {
  size_t bytes = sizeof(attribute) + attribute.name.size();
  if (const auto* graph = std::get_if<OnnxAttribute::Graph>(&attribute.value)) {
    const OnnxGraph& body = **graph;
    bytes += Footprint(body.inputs) + Footprint(body.outputs) + Footprint(body.initializers) + Footprint(body.nodes);
  } else if (const auto* value = std::get_if<ArgValue>(&attribute.value)) {
    std::visit(
        [&](const auto& typed) {
          if constexpr (requires { typed.begin(); }) bytes += Footprint(typed);
        },
        *value);
  }
  return bytes;
}

size_t Footprint(const OnnxNode& node) {
  return sizeof(node) + node.type.size() + node.name.size() + node.domain.size() + node.overload.size() +
         Footprint(node.inputs) + Footprint(node.outputs) + Footprint(node.attributes);
}

const OnnxAttribute* FindAttribute(const std::vector<OnnxAttribute>& attributes, const std::string& name) {
  const auto found = std::ranges::find(attributes, name, &OnnxAttribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

// One call that is being expanded.
struct Call {
  const OnnxNode& node;
  const OnnxFunction& function;
  std::string label;
  const Call* caller;
  int depth;
};

// What the names in a graph or a function's body stand for. Outside any call they stand for themselves.
struct Scope {
  const Call* call = nullptr;
  Scope* outer = nullptr;
  int nesting = 0;
  std::unordered_map<std::string, std::string> renamed = {};
};

class Inliner {
 public:
  Inliner(const OnnxModel& model, UniqueNames& names) : model_(model), names_(names) {}

  OnnxGraph Expand(const OnnxGraph& source, Scope& scope) {
    CheckNesting(scope.nesting);
    if (scope.call != nullptr) {
      for (const std::string_view name : DefinedNames(source)) Define(std::string(name), scope);
    }
    OnnxGraph graph{source.name, source.inputs, source.outputs, source.initializers, {}};
    for (ValueInfo& input : graph.inputs) input.name = Rename(input.name, scope);
    for (ValueInfo& output : graph.outputs) output.name = Rename(output.name, scope);
    for (auto& [name, _] : graph.initializers) name = Rename(name, scope);
    Charge(Footprint(graph.inputs) + Footprint(graph.outputs) + Footprint(graph.initializers), scope);
    for (const OnnxNode& node : source.nodes) Expand(node, scope, graph.nodes);
    return graph;
  }

 private:
  void Charge(size_t bytes, const Scope& scope) {
    if (scope.call == nullptr) return;
    expanded_bytes_ += bytes;
    // A few functions that each call the next twice expand exponentially.
    C2L_CHECK(expanded_bytes_ <= CurrentLimits().function_bytes, ErrorCode::kResource,
              "the model's functions expand beyond the limit of ", CurrentLimits().function_bytes,
              " bytes, reached in ", Quoted(scope.call->node.type));
  }

  const std::string& Define(const std::string& name, Scope& scope) {
    const auto [entry, is_new] = scope.renamed.try_emplace(name);
    if (is_new) entry->second = names_.New(StrCat(scope.call->label, "/", name));
    return entry->second;
  }

  // A body sees nothing of its caller, so a name that no scope has is one of the body's own.
  std::string Rename(const std::string& name, Scope& scope) {
    if (scope.call == nullptr || name.empty()) return name;
    return scope.outer == nullptr || scope.renamed.contains(name) ? Define(name, scope) : Rename(name, *scope.outer);
  }

  // Nothing for a reference to an attribute that the call leaves out.
  std::optional<OnnxAttribute> Bind(const OnnxAttribute& attribute, Scope& scope) {
    if (const auto* graph = std::get_if<OnnxAttribute::Graph>(&attribute.value)) {
      Scope inner{scope.call, &scope, scope.nesting + 1};
      return {{attribute.name, std::make_shared<const OnnxGraph>(Expand(**graph, inner))}};
    }
    const auto* reference = std::get_if<OnnxAttribute::Reference>(&attribute.value);
    const OnnxAttribute* source = &attribute;
    if (reference != nullptr && scope.call != nullptr) {
      source = FindAttribute(scope.call->node.attributes, reference->name);
      if (source == nullptr) {
        source = FindAttribute(scope.call->function.defaults, reference->name);
        if (source == nullptr) return std::nullopt;
        // Unlike the caller's graph, which is expanded already, a default one is part of the body.
        if (std::holds_alternative<OnnxAttribute::Graph>(source->value))
          return Bind({attribute.name, source->value}, scope);
      }
    }
    Charge(Footprint(*source), scope);
    return {{attribute.name, source->value}};
  }

  void Expand(const OnnxNode& source, Scope& scope, std::vector<OnnxNode>& out) {
    OnnxNode node{source.type, {}, {}, {}, source.name, source.domain, source.overload, source.opset};
    if (scope.call != nullptr) node.name = StrCat(scope.call->label, "/", node.name.empty() ? node.type : node.name);
    for (const std::string& name : source.inputs) node.inputs.push_back(Rename(name, scope));
    for (const std::string& name : source.outputs) node.outputs.push_back(Rename(name, scope));
    Charge(Footprint(node), scope);
    for (const OnnxAttribute& attribute : source.attributes) {
      if (std::optional<OnnxAttribute> bound = Bind(attribute, scope)) node.attributes.push_back(*std::move(bound));
    }
    const auto function = model_.functions.find({node.domain, node.type, node.overload});
    if (function == model_.functions.end()) {
      out.push_back(std::move(node));
    } else {
      const int depth = scope.call == nullptr ? 1 : scope.call->depth + 1;
      Inline({node, function->second, node.name.empty() ? node.type : node.name, scope.call, depth}, scope.nesting,
             out);
    }
  }

  static void Check(const Call& call) {
    const auto& [node, function, label, caller, depth] = call;
    for (const Call* outer = caller; outer != nullptr; outer = outer->caller) {
      C2L_CHECK(&outer->function != &function, "the function ", Quoted(node.type), " is recursive: ", Describe(node),
                " calls it from within itself");
    }
    C2L_CHECK(depth <= CurrentLimits().nesting, ErrorCode::kResource, Describe(node),
              ": calls of functions are nested more than ", CurrentLimits().nesting, " deep, which is the limit");
    C2L_CHECK(node.inputs.size() <= function.inputs.size() && node.outputs.size() <= function.outputs.size(),
              Describe(node), " has ", node.inputs.size(), " inputs and ", node.outputs.size(),
              " outputs, but the function has ", function.inputs.size(), " and ", function.outputs.size());
    for (const OnnxAttribute& attribute : node.attributes) {
      C2L_CHECK(std::ranges::count(function.attributes, attribute.name) > 0 ||
                    FindAttribute(function.defaults, attribute.name) != nullptr,
                Describe(node), ": the function has no attribute ", Quoted(attribute.name));
    }
  }

  void Inline(const Call& call, int nesting, std::vector<OnnxNode>& out) {
    Check(call);
    const OnnxFunction& function = call.function;
    Scope scope{&call, nullptr, nesting};
    Charge(Footprint(function.inputs) + Footprint(function.outputs), scope);
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      scope.renamed.emplace(function.inputs[i], i < call.node.inputs.size() ? call.node.inputs[i] : "");
    }
    for (size_t i = 0; i < call.node.outputs.size(); ++i) {
      const std::string& actual = call.node.outputs[i];
      if (actual.empty()) continue;
      // A result that is also a parameter, or is returned twice, already has a name.
      if (const auto [entry, is_new] = scope.renamed.emplace(function.outputs[i], actual); !is_new) {
        out.push_back({"Identity", {entry->second}, {actual}, {}, call.label, "", "", kNewestOpset});
      }
    }
    for (const OnnxNode& node : function.nodes) Expand(node, scope, out);
  }

  const OnnxModel& model_;
  UniqueNames& names_;
  size_t expanded_bytes_ = 0;
};

}  // namespace

OnnxGraph InlineFunctions(OnnxModel model, UniqueNames& names) {
  if (model.functions.empty()) return std::move(model.graph);
  Scope scope;
  return Inliner(model, names).Expand(model.graph, scope);
}

}  // namespace caffe2_lite
