#include "operators/caffe2/cell_pattern.h"

#include <algorithm>
#include <deque>
#include <map>

#include "caffe2_lite/net/caffe2_dialect.h"

namespace caffe2_lite::caffe2 {
namespace {

// One version of a blob of the step net.
struct Term {
  std::string name;
  const Op* op = nullptr;  // Null if it comes from outside the step net.
  size_t output = 0;
  std::vector<const Term*> inputs = {};

  bool Is(std::string_view type, size_t count) const {
    return op != nullptr && IsCaffe2(*op) && op->type == type && inputs.size() == count;
  }
  bool IsOnLastAxis() const { return op->args.Int("axis", 1) == 2 && !op->args.Bool("add_axis", false); }
};

class Matcher {
 public:
  explicit Matcher(const Links& links) : links_(links) {
    for (const Links::State& state : links.states) previous_.push_back(Read(state.previous));
    x_ = Read(links.sequences[0].row);
    timestep_ = Read(links.timestep);
    for (const Op& op : links.step.ops) {
      std::vector<const Term*> inputs;
      inputs.reserve(op.inputs.size());
      for (const std::string& name : op.inputs) inputs.push_back(Read(name));
      for (size_t i = 0; i < op.outputs.size(); ++i) {
        current_[op.outputs[i]] = &terms_.emplace_back(Term{op.outputs[i], &op, i, inputs});
      }
    }
  }

  std::optional<CellPattern> Match() {
    const Term& h = *Read(links_.states[0].next);
    const bool matches = links_.states.size() == 2 ? IsLstm(h, *Read(links_.states[1].next))
                         : h.op->type == "GRUUnit" ? IsGru(h)
                                                   : IsMaskedRnn(h);
    return matches ? std::optional(cell_) : std::nullopt;
  }

 private:
  const Term* Read(const std::string& name) {
    const Term*& term = current_[name];
    if (term == nullptr) term = &terms_.emplace_back(Term{name});
    return term;
  }

  bool IsOuter(const Term* term) const {
    return term->op == nullptr && term != x_ && term != timestep_ && std::ranges::count(previous_, term) == 0;
  }

  // The operand beside `known` in a sum or a product of two that broadcasts as NumPy does. Null if it is not one.
  static const Term* Beside(const Term& term, std::string_view type, const Term* known) {
    if (!term.Is(type, 2) || term.op->args.Has("axis") || term.op->args.Has("axis_str")) return nullptr;
    return term.inputs[0] == known ? term.inputs[1] : term.inputs[1] == known ? term.inputs[0] : nullptr;
  }

  // Takes note of its weights.
  bool IsProductOf(const Term* term, const Term* operand) {
    if (term == nullptr || !term->Is("FC", 3) || !term->IsOnLastAxis() || term->op->args.Int("axis_w", 1) != 1)
      return false;
    cell_.weights.push_back(term->inputs[1]->name);
    cell_.biases.push_back(term->inputs[2]->name);
    return term->inputs[0] == operand && IsOuter(term->inputs[1]) && IsOuter(term->inputs[2]);
  }

  bool IsGate(const Term& term, const Term* x) { return IsProductOf(Beside(term, "Sum", x), previous_[0]); }

  // A unit takes the previous states, the gates, the lengths if it has any, and the timestep.
  bool IsUnit(const Term& term, std::string_view type) {
    const bool has_lengths = term.op->args.Bool("sequence_lengths", true);
    if (!term.Is(type, previous_.size() + (has_lengths ? 3 : 2)) || term.output != 0) return false;
    if (!std::equal(previous_.begin(), previous_.end(), term.inputs.begin())) return false;
    cell_.drops_states = term.op->args.Bool("drop_states", false);
    return !has_lengths || (term.inputs.back() == timestep_ && AreLengths(term.inputs.end()[-2]));
  }

  bool AreLengths(const Term* term) {
    if (cell_.lengths.empty()) cell_.lengths = term->name;
    return IsOuter(term) && cell_.lengths == term->name;
  }

  bool IsLstm(const Term& h, const Term& c) {
    cell_.kind = CellPattern::Kind::kLstm;
    cell_.forget_bias = h.op->args.Float("forget_bias", 0);
    return IsUnit(h, "LSTMUnit") && c.op == h.op && c.output == 1 && IsGate(*h.inputs[2], x_);
  }

  // The given third of the input's row, if that is an operand of `sum`.
  const Term* ThirdIn(const Term& sum, size_t part) const {
    const auto found = std::ranges::find_if(sum.inputs, [&](const Term* term) {
      return term->Is("Split", 1) && term->inputs[0] == x_ && term->output == part && term->op->outputs.size() == 3 &&
             term->IsOnLastAxis() && !term->op->args.Has("split");
    });
    return found != sum.inputs.end() ? *found : nullptr;
  }

  bool IsGru(const Term& h) {
    if (!IsUnit(h, "GRUUnit")) return false;
    const Term& gates = *h.inputs[1];
    if (!gates.Is("Concat", 3) || gates.output != 0 || !gates.IsOnLastAxis()) return false;
    const Term& r = *gates.inputs[0];
    const Term& z = *gates.inputs[1];
    const Term* const n = Beside(*gates.inputs[2], "Sum", ThirdIn(*gates.inputs[2], 2));
    if (!IsGate(z, ThirdIn(z, 1)) || !IsGate(r, ThirdIn(r, 0)) || n == nullptr || n->inputs.empty()) return false;
    const auto reset_in = [&](const Term& product) {
      const auto gate = std::ranges::find_if(
          product.inputs, [&](const Term* term) { return term->Is("Sigmoid", 1) && term->inputs[0] == &r; });
      return gate != product.inputs.end() ? Beside(product, "Mul", *gate) : nullptr;
    };
    cell_.kind = n->Is("FC", 3) ? CellPattern::Kind::kGru : CellPattern::Kind::kGruLinearBeforeReset;
    if (!n->Is("FC", 3)) return IsProductOf(reset_in(*n), previous_[0]);
    return reset_in(*n->inputs[0]) == previous_[0] && IsProductOf(n, n->inputs[0]);
  }

  bool IsRnn(const Term* term) {
    if (term == nullptr || !(term->Is("Tanh", 1) || term->Is("Relu", 1))) return false;
    cell_.activation = term->op->type;
    return IsGate(*term->inputs[0], x_);
  }

  // The x of x * float(COMPARISON(lengths, timestep)), with a factor for each sample.
  const Term* Masked(const Term& term, std::string_view comparison) {
    if (!term.Is("Mul", 2) || term.op->args.Int("axis", -1) != 1 || !term.inputs[1]->Is("Cast", 1)) return nullptr;
    const Term& test = *term.inputs[1]->inputs[0];
    if (!test.Is(comparison, 2) || !AreLengths(test.inputs[0])) return nullptr;
    const Term* const time = test.inputs[1]->Is("CopyFromCPUInput", 1) ? test.inputs[1]->inputs[0] : test.inputs[1];
    return time == timestep_ ? term.inputs[0] : nullptr;
  }

  bool IsMaskedRnn(const Term& h) {
    cell_.drops_states = h.Is("Mul", 2);
    if (cell_.drops_states) return IsRnn(Masked(h, "GT"));
    if (!h.Is("Add", 2)) return IsRnn(&h);
    return Masked(*h.inputs[1], "LE") == previous_[0] && IsRnn(Masked(*h.inputs[0], "GT"));
  }

  const Links& links_;
  std::deque<Term> terms_;
  std::map<std::string, const Term*> current_;
  std::vector<const Term*> previous_;
  const Term* x_;
  const Term* timestep_;
  CellPattern cell_;
};

}  // namespace

std::optional<CellPattern> CellPattern::Match(const Links& links) {
  if (links.sequences.size() != 1 || links.states.empty() || links.states.size() > 2) return {};
  return Matcher(links).Match();
}

}  // namespace caffe2_lite::caffe2
