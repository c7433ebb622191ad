#include "caffe2_lite/execution/planner.h"

#include <algorithm>
#include <memory_resource>
#include <string>
#include <unordered_map>
#include <utility>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/execution/arena_layout.h"
#include "caffe2_lite/execution/evaluate.h"

namespace caffe2_lite {
namespace {

// Covers shape arithmetic, position ids and small masks, and keeps a cached Plan small.
constexpr int64_t kMaxElementsToComputeEarly = 4096;

class Planner {
 public:
  Planner(Runtime& runtime, const Schedule& schedule, FunctionRef<LiveValue(const Value&)> live)
      : runtime_(runtime), schedule_(schedule), live_(live), caller_(runtime) {}

  Plan Build(int start) {
    for (position_ = start; position_ < schedule_.size() && CanPrepare(*schedule_.nodes[position_]); ++position_) {
      Add(*schedule_.nodes[position_]);
    }
    plan_.end = position_;
    DropUnreadSteps();
    AssignAddresses();
    return std::move(plan_);
  }

 private:
  // Memory that one or more values are in, through aliasing and in-place kernels.
  struct Storage {
    const TensorInfo* info;
    int first;
    int last;
    int input = -1;  // Its index among the Plan's inputs, if it is one.
    Plan::Address address = {};
  };

  // A value is either known by now or in a Storage.
  struct Slot {
    const TensorInfo* info;
    const Tensor* known = nullptr;
    int storage = -1;
    bool produced = false;  // By a node of this Plan.
  };

  struct PendingStep {
    int position;
    Prepared prepared;
  };

  bool CanPrepare(const Node& node) const {
    if (node.schema->is_dynamic() || (traits().is_identity && !IsTensor(node.input(0)))) return false;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Value* input = node.inputs[i];
      if (input == nullptr || !node.schema->ReadsValueOf(i) || input->constant) continue;
      const auto found = slots_.find(input);
      const bool produced = found != slots_.end() && found->second.produced;
      if (produced ? !found->second.known : live_(*input).blob == nullptr) return false;
    }
    return true;
  }

  const Schedule::Traits& traits() const { return schedule_.traits[position_]; }

  // Equal ones get the same address.
  const TensorInfo* Intern(const TensorInfo& info) { return &*plan_.infos.insert(info).first; }

  bool IsTensor(const Value& value) const {
    if (slots_.contains(&value)) return true;
    const Blob* blob = value.constant ? &*value.constant : live_(value).blob;
    return blob == nullptr || blob->is_tensor();
  }

  Slot& SlotOf(const Value& value, const Node& reader) {
    const auto [found, added] = slots_.try_emplace(&value);
    Slot& slot = found->second;
    if (!added) return slot;
    if (const Schedule::Constant* constant = schedule_.constants[value.id]) {
      return slot = {&constant->info, &constant->tensor};
    }
    const LiveValue live = value.constant ? LiveValue{{}, &*value.constant} : live_(value);
    C2L_CHECK(live.blob == nullptr || live.blob->is_tensor(), reader.origin.location, ": ", Quoted(value.name), " is ",
              Describe(*live.blob), " but must be a tensor");
    slot = {Intern(live.info), nullptr, static_cast<int>(storages_.size())};
    storages_.push_back({slot.info, position_, position_, static_cast<int>(plan_.inputs.size())});
    plan_.inputs.push_back({value.id, live.info});
    return slot;
  }

  Operand OperandOf(const Node& node, int index) {
    const Value* value = node.inputs[index];
    if (value == nullptr) return {};
    const Slot& slot = SlotOf(*value, node);
    if (slot.known) return {slot.info, slot.known, !slot.produced};
    if (!node.schema->ReadsValueOf(index)) return {slot.info};
    // The caller's memory may change later, so the Plan keeps its own copy, which is also what a kernel may keep.
    const Tensor& contents = plan_.known.emplace_back(live_(*value).blob->tensor().Clone());
    plan_.inputs[storages_[slot.storage].input].contents = contents;
    return {slot.info, &contents};
  }

  // Each layer of a network repeats the shape arithmetic of the one before, on tensors of the same shapes. That is most
  // of its nodes, so one that needed no kernel is remembered by its kind and by what was known of its operands.
  void Add(const Node& node) {
    const auto append = [&](uintptr_t word) { key_.append(reinterpret_cast<const char*>(&word), sizeof(word)); };
    key_.clear();
    append(traits().kind);
    operands_.resize(node.inputs.size());
    for (int i = 0; i < std::ssize(operands_); ++i) {
      const Operand& operand = operands_[i] = OperandOf(node, i);
      append(operand.value ? reinterpret_cast<uintptr_t>(operand.value) : reinterpret_cast<uintptr_t>(operand.info));
    }
    if (const auto found = settled_.find(key_); found != settled_.end()) return Repeat(node, *found->second);

    Prepared prepared = PrepareNode(runtime_, node, operands_);
    if (CanComputeNow(node, prepared)) {
      ComputeNow(node, prepared);
    } else if (prepared.aliases_input) {
      DefineAlias(node, Intern(prepared.outputs[0]));
    } else {
      return AddStep(node, std::move(prepared));
    }
    settled_.emplace(key_, &node);
  }

  void Repeat(const Node& node, const Node& earlier) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == nullptr) continue;
      const Slot& result = slots_.at(earlier.outputs[i]);
      if (!result.known) return DefineAlias(node, result.info);
      Define(*node.outputs[i], result);
    }
  }

  bool CanComputeNow(const Node& node, const Prepared& prepared) const {
    if (prepared.value) return true;
    if (prepared.aliases_input) return slots_.at(node.inputs[0]).known != nullptr;
    const auto is_known = [](const Operand& operand) { return operand.info == nullptr || operand.value != nullptr; };
    const auto is_small = [](const TensorInfo& info) { return info.size() <= kMaxElementsToComputeEarly; };
    return std::ranges::all_of(operands_, is_known) && std::ranges::all_of(prepared.outputs, is_small) &&
           !traits().is_random;
  }

  void ComputeNow(const Node& node, const Prepared& prepared) {
    std::vector<Blob> results = RunPrepared(node, prepared, operands_, caller_);
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] == nullptr) continue;
      const Tensor& result = plan_.known.emplace_back(std::move(results[i]).tensor());
      Define(*node.outputs[i], {Intern(prepared.outputs[i]), &result});
    }
  }

  void DefineAlias(const Node& node, const TensorInfo* info) {
    Define(node.output(), {info, nullptr, slots_.at(node.inputs[0]).storage});
  }

  void AddStep(const Node& node, Prepared prepared) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == nullptr) continue;
      const TensorInfo* info = Intern(prepared.outputs[i]);
      int storage = i == 0 ? StorageToReuse(node, prepared) : -1;
      if (storage < 0) {
        storage = static_cast<int>(storages_.size());
        storages_.push_back({info, position_, position_});
      }
      Define(*node.outputs[i], {info, nullptr, storage});
    }
    if (prepared.kernel) pending_.push_back({position_, std::move(prepared)});
  }

  // The storage of an input that dies here and that the kernel may overwrite, or -1.
  int StorageToReuse(const Node& node, const Prepared& prepared) const {
    const auto storage_of = [&](const Value* value) { return value != nullptr ? slots_.at(value).storage : -1; };
    for (const int input : prepared.in_place_inputs) {
      const int index = storage_of(node.inputs[input]);
      if (index < 0) continue;
      const Storage& storage = storages_[index];
      if (storage.input < 0 && storage.last == position_ && storage.info->dtype == prepared.outputs[0].dtype &&
          storage.info->size() == prepared.outputs[0].size() &&
          std::ranges::count(node.inputs, index, storage_of) == 1) {
        return index;
      }
    }
    return -1;
  }

  void Define(const Value& value, Slot slot) {
    if (!slot.known) {
      int& last = storages_[slot.storage].last;
      last = std::max(last, schedule_.last_use[value.id]);
    }
    slot.produced = true;
    slots_[&value] = slot;
    produced_.push_back(&value);
  }

  // A node whose output is wanted only for its shape need not run, nor need those before it that it alone reads.
  void DropUnreadSteps() {
    std::vector<bool> is_read(storages_.size());
    const auto is_needed = [&](const Value* output) {
      const int storage = output != nullptr ? slots_.at(output).storage : -1;
      return storage >= 0 && (is_read[storage] || storages_[storage].last >= plan_.end);
    };
    for (size_t i = pending_.size(); i-- > 0;) {
      const Node& node = *schedule_.nodes[pending_[i].position];
      if (std::ranges::none_of(node.outputs, is_needed)) {
        pending_[i].prepared.kernel = nullptr;
        continue;
      }
      for (const Value* input : node.inputs) {
        if (input != nullptr && !slots_.at(input).known) is_read[slots_.at(input).storage] = true;
      }
    }
    std::erase_if(pending_, [](const PendingStep& step) { return !step.prepared.kernel; });
  }

  Plan::Address AddressOf(const Value* value) const {
    if (value == nullptr) return {};
    const Slot& slot = slots_.at(value);
    return slot.known ? Plan::Address{.fixed = slot.known->raw_data()} : storages_[slot.storage].address;
  }

  void AssignAddresses() {
    std::vector<Lifetime> lifetimes;
    lifetimes.reserve(pending_.size() + storages_.size());
    for (const auto& [position, prepared] : pending_) lifetimes.push_back({prepared.scratch_bytes, position, position});
    std::vector<Storage*> in_arena;
    for (Storage& storage : storages_) {
      if (storage.input >= 0) {
        storage.address.base = Plan::InputBase(storage.input);
      } else if (storage.last >= plan_.end || storage.info->dtype == DType::kString) {
        storage.address.base = plan_.BufferBase(plan_.buffers.size());
        plan_.buffers.push_back(*storage.info);
      } else {
        in_arena.push_back(&storage);
        lifetimes.push_back({ByteSize(storage.info->dtype, storage.info->shape), storage.first, storage.last});
      }
    }
    const ArenaLayout layout = LayOutArena(lifetimes);
    plan_.arena_bytes = layout.bytes;
    for (size_t i = 0; i < in_arena.size(); ++i) {
      in_arena[i]->address = {Plan::kArenaBase, layout.offsets[pending_.size() + i]};
    }

    plan_.steps.reserve(pending_.size());
    for (size_t i = 0; i < pending_.size(); ++i) plan_.steps.push_back(MakeStep(pending_[i], layout.offsets[i]));
    for (const Value* value : produced_) {
      if (schedule_.last_use[value->id] < plan_.end) continue;
      const Slot& slot = slots_.at(value);
      plan_.outputs.push_back(
          {value->id, *slot.info, AddressOf(value), slot.known ? std::optional(*slot.known) : std::nullopt});
    }
  }

  Plan::Step MakeStep(PendingStep& pending, size_t scratch) const {
    const Node& node = *schedule_.nodes[pending.position];
    Plan::Step step = {std::move(pending.prepared.kernel), &node, {}, scratch, {}};
    step.operands.reserve(node.inputs.size() + node.outputs.size());
    step.input_infos.reserve(node.inputs.size());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value* input = node.inputs[i];
      step.operands.push_back(AddressOf(pending.prepared.Absorbs(i) ? nullptr : input));
      step.input_infos.push_back(input != nullptr ? slots_.at(input).info : nullptr);
    }
    for (const Value* output : node.outputs) step.operands.push_back(AddressOf(output));
    return step;
  }

  Runtime& runtime_;
  const Schedule& schedule_;
  FunctionRef<LiveValue(const Value&)> live_;
  Caller caller_;
  Plan plan_;
  int position_ = 0;
  // A model may plan on every call, so the tables are freed all at once.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<const Value*, Slot> slots_{&memory_};
  std::pmr::unordered_map<std::pmr::string, const Node*> settled_{&memory_};
  std::vector<const Value*> produced_;
  std::vector<Storage> storages_;
  std::vector<PendingStep> pending_;
  // Of the node that is being added.
  std::vector<Operand> operands_;
  std::pmr::string key_;
};

}  // namespace

Plan MakePlan(Runtime& runtime, const Schedule& schedule, int start, FunctionRef<LiveValue(const Value&)> live) {
  return Planner(runtime, schedule, live).Build(start);
}

}  // namespace caffe2_lite
