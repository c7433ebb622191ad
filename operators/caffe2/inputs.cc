#include "operators/caffe2/inputs.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/net/caffe2_dialect.h"
#include "operators/caffe2/links.h"
#include "operators/caffe2/rules.h"

namespace caffe2_lite::caffe2 {
namespace {

// What the init net leaves in a blob. A dummy is one zero or no element, written so that the blob would exist.
enum class Filling : uint8_t { kNone, kDummy, kZeros, kValues };

Filling FillingBy(const Op& fill) try {
  if (!IsCaffe2(fill) || !fill.inputs.empty()) return Filling::kValues;
  const Args& args = fill.args;
  const Shape shape = args.Ints("shape");
  if (NumElements(shape) == 0) return Filling::kDummy;
  const auto is_zero = [](float value) { return value == 0; };
  const bool is_zeros = fill.type == "ConstantFill"
                            ? args.Float("value", 0) == 0
                            : fill.type == "GivenTensorFill" && std::ranges::all_of(args.Floats("values"), is_zero);
  const bool is_float = args.Int("dtype", 1) == 1 && std::get_if<int64_t>(args.Find("value")) == nullptr;
  if (!is_zeros || !is_float || shape.empty()) return Filling::kValues;
  return NumElements(shape) == 1 ? Filling::kDummy : Filling::kZeros;
} catch (const Error&) {
  return Filling::kValues;  // If it is malformed, its rule reports that.
}

bool IsLayer(const Op& op) { return RoleOf(op.type) == Role::kLayer; }

// Whether one element can stand for many there.
bool Broadcasts(const Op& op, size_t input) {
  if (op.type != "RecurrentNetwork") return RoleOf(op.type) == Role::kBroadcasts;
  return std::ranges::count(op.args.Ints("initial_recurrent_state_ids"), static_cast<int64_t>(input)) > 0;
}

// How the predict net reads its blobs before it writes them.
struct Uses {
  void Add(const Net& net) {
    for (const Op& op : net.ops) {
      Add(op);
      for (const std::string& name : op.outputs) written.Insert(name);
    }
  }

  void Add(const Op& op) try {
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      if (written.Contains(op.inputs[i])) continue;
      read.Insert(op.inputs[i]);
      if (i > 0 && IsLayer(op)) as_parameter.Insert(op.inputs[i]);
      if (!Broadcasts(op, i)) in_full.Insert(op.inputs[i]);
    }
    if (IsCaffe2(op) && op.type == "RecurrentNetwork") AddParameters(StepNet(op.args));
  } catch (const Error&) {
    return;  // Its rule reports that.
  }

  void AddParameters(const Net& step) {
    for (const Op& op : step.ops) {
      for (size_t i = 1; i < op.inputs.size() && IsLayer(op); ++i) as_parameter.Insert(op.inputs[i]);
    }
  }

  NameSet written;
  NameSet read;
  NameSet as_parameter;
  NameSet in_full;
};

struct Candidate {
  std::string name;
  Filling filling;
  bool is_parameter;
  bool is_required;
};

std::vector<Candidate> CandidatesOf(const NetPair& nets) {
  NameMap<Filling> fillings;
  for (const Op& op : nets.init.ops) {
    for (const std::string& name : op.outputs) fillings[name] = FillingBy(op);
  }
  Uses uses;
  uses.Add(nets.predict);
  NameSet names;
  for (const std::string& name : nets.predict.inputs) names.Insert(name);
  for (const std::string& name : FreeNames(nets.predict)) names.Insert(name);
  std::vector<Candidate> candidates;
  for (const std::string& name : names.ToList()) {
    const bool is_parameter = uses.as_parameter.Contains(name);
    Filling filling = fillings.Find(name) != nullptr ? fillings[name] : Filling::kNone;
    if (filling != Filling::kNone && (is_parameter || !uses.read.Contains(name))) filling = Filling::kValues;
    const bool is_required = filling == Filling::kNone || (filling == Filling::kDummy && uses.in_full.Contains(name));
    candidates.push_back({name, filling, is_parameter, is_required});
  }
  return candidates;
}

// An exporter that fills the inputs too lists them first, which is where Caffe2 bound a list.
void RequireTheFirst(std::span<Candidate> candidates) {
  auto first = std::ranges::find(candidates, false, &Candidate::is_parameter);
  if (first == candidates.end()) return;
  if (first->filling == Filling::kValues) {
    if (std::ranges::any_of(candidates, &Candidate::is_required)) return;
    const auto dummy = std::ranges::find(candidates, Filling::kDummy, &Candidate::filling);
    if (dummy != candidates.end()) first = dummy;
  }
  first->is_required = true;
  for (auto next = first + 1; next != candidates.end() && next->filling == Filling::kDummy; ++next)
    next->is_required = true;
}

}  // namespace

std::vector<ValueInfo> FindInputs(const NetPair& nets) {
  std::vector<Candidate> candidates = CandidatesOf(nets);
  if (std::ranges::count(candidates, Filling::kNone, &Candidate::filling) == 0) RequireTheFirst(candidates);
  std::vector<ValueInfo> inputs;
  for (Candidate& candidate : candidates) {
    if (candidate.is_required || candidate.filling != Filling::kValues)
      inputs.push_back({.name = std::move(candidate.name), .has_default = !candidate.is_required});
  }
  return inputs;
}

}  // namespace caffe2_lite::caffe2
