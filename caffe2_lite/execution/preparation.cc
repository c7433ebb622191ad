#include "caffe2_lite/execution/preparation.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/execution/evaluate.h"
#include "caffe2_lite/execution/planner.h"

namespace caffe2_lite {

Preparation::Preparation(Runtime& runtime, const Schedule& schedule, const Preparation* earlier)
    : runtime_(runtime),
      schedule_(schedule),
      entries_(earlier != nullptr ? earlier->entries_ : std::vector<Entry>(schedule.last_use.size())),
      prepared_(schedule.size()) {}

void Preparation::AddFeed(const Value& feed, const Tensor& tensor, bool is_read_while_preparing) {
  entries_[feed.id] = {Intern(InfoOf(tensor)),
                       is_read_while_preparing ? &tensors_.emplace_back(tensor.Clone()) : nullptr};
}

void Preparation::Supply(const Value& value, Tensor elements) {
  entries_[value.id].elements = &tensors_.emplace_back(std::move(elements));
}

void Preparation::Prepare(int position, Caller& caller) {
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
      const Entry& settled = entries_[input.id];
      operand = {settled.info, input.source >= 0 || input.is_read_while_preparing ? settled.known : nullptr};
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
    entries_[node.outputs[i]->id] = {Intern(prepared.outputs[i]), known, known};
  }
}

void Preparation::Repeat(int position, int earlier) {
  prepared_[position] = prepared_[earlier];
  const std::span<const Schedule::Port> outputs = schedule_.OutputsOf(schedule_.entries[position]);
  const std::span<const Schedule::Port> originals = schedule_.OutputsOf(schedule_.entries[earlier]);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].value != nullptr) entries_[outputs[i].id] = entries_[originals[i].id];
  }
}

bool Preparation::Run(int position, Caller& caller) {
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
      operand = {entries_[input.value->id].info, entries_[input.value->id].elements};
      if (operand.value == nullptr) return false;
    }
  }
  std::vector<Blob> results = RunPrepared(*entry.node, prepared, operands_, caller);
  for (size_t i = 0; i < results.size(); ++i) {
    if (const Value* output = entry.node->outputs[i]) Supply(*output, std::move(results[i]).tensor());
  }
  return true;
}

bool Preparation::IsKnown(const Node& node) const {
  return std::ranges::any_of(node.outputs,
                             [&](const Value* output) { return output != nullptr && entries_[output->id].known; });
}

}  // namespace caffe2_lite
