#include "caffe2_lite/execution/trace.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/execution/evaluate.h"
#include "caffe2_lite/execution/planner.h"

namespace caffe2_lite {

Trace::Trace(Runtime& runtime, const Schedule& schedule, const Trace* earlier)
    : runtime_(runtime),
      schedule_(schedule),
      facts_(earlier != nullptr ? earlier->facts_ : std::vector<Fact>(schedule.last_use.size())),
      prepared_(schedule.size()) {}

void Trace::AddFeed(const Value& feed, const Tensor& tensor, bool is_read_while_preparing) {
  facts_[feed.id] = {Intern(InfoOf(tensor)),
                     is_read_while_preparing ? &tensors_.emplace_back(tensor.Clone()) : nullptr};
}

void Trace::Supply(const Value& value, Tensor elements) {
  facts_[value.id].elements = &tensors_.emplace_back(std::move(elements));
}

void Trace::Prepare(int position, Caller& caller) {
  CheckInterrupt();
  const Schedule::Entry& entry = schedule_.entries[position];
  const Node& node = *entry.node;
  C2L_CHECK(!entry.is_dynamic, node.origin.location, " runs between Plans");
  const auto append = [&](uintptr_t word) { key_.append(reinterpret_cast<const char*>(&word), sizeof(word)); };
  key_.clear();
  append(entry.kind);
  operands_.clear();
  for (const Schedule::Port& input : schedule_.InputsOf(entry)) {
    Operand& operand = operands_.emplace_back();
    if (input.constant != nullptr) {
      operand = {&input.constant->info, &input.constant->tensor, true};
    } else if (input.value != nullptr) {
      const Fact& fact = facts_[input.value->id];
      operand = {fact.info, input.source >= 0 || input.is_read_while_preparing ? fact.known : nullptr};
      C2L_CHECK(operand.info != nullptr && (operand.value != nullptr || !input.is_read_while_preparing),
                node.origin.location, " needs a Plan of its own");
    }
    append(operand.value ? reinterpret_cast<uintptr_t>(operand.value) : reinterpret_cast<uintptr_t>(operand.info));
  }
  if (const auto [found, is_new] = seen_.try_emplace(key_, position); !is_new && !entry.is_random) {
    return Repeat(position, found->second);
  }

  const Prepared& prepared = preparations_.emplace_back(PrepareNode(runtime_, node, operands_));
  prepared_[position] = &prepared;
  std::vector<Blob> results;
  if (IsKnownWhilePlanning(entry, prepared, operands_)) results = RunPrepared(node, prepared, operands_, caller);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == nullptr) continue;
    const Tensor* const known = results.empty() ? nullptr : &tensors_.emplace_back(std::move(results[i]).tensor());
    facts_[node.outputs[i]->id] = {Intern(prepared.outputs[i]), known, known};
  }
}

void Trace::Repeat(int position, int earlier) {
  prepared_[position] = prepared_[earlier];
  const std::vector<Value*>& outputs = schedule_.entries[position].node->outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != nullptr) facts_[outputs[i]->id] = facts_[schedule_.entries[earlier].node->outputs[i]->id];
  }
}

bool Trace::Run(int position, Caller& caller) {
  CheckInterrupt();
  const Schedule::Entry& entry = schedule_.entries[position];
  const Prepared& prepared = *prepared_[position];
  if (IsKnown(*entry.node)) return true;
  operands_.clear();
  for (const Schedule::Port& input : schedule_.InputsOf(entry)) {
    Operand& operand = operands_.emplace_back();
    if (input.constant != nullptr) {
      operand = {&input.constant->info, &input.constant->tensor, true};
    } else if (input.value != nullptr && ReadsElements(prepared, operands_.size() - 1)) {
      operand = {facts_[input.value->id].info, facts_[input.value->id].elements};
      if (operand.value == nullptr) return false;
    }
  }
  std::vector<Blob> results = RunPrepared(*entry.node, prepared, operands_, caller);
  for (size_t i = 0; i < results.size(); ++i) {
    if (const Value* output = entry.node->outputs[i]) Supply(*output, std::move(results[i]).tensor());
  }
  return true;
}

bool Trace::IsKnown(const Node& node) const {
  return std::ranges::any_of(node.outputs,
                             [&](const Value* output) { return output != nullptr && facts_[output->id].known; });
}

}  // namespace caffe2_lite
