#include "caffe2_lite/execution/planner.h"

#include <algorithm>
#include <atomic>
#include <memory_resource>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/device/device_tensor.h"
#include "caffe2_lite/execution/arena_layout.h"
#include "caffe2_lite/execution/evaluate.h"
#include "caffe2_lite/execution/nesting.h"
#include "caffe2_lite/execution/skip_rows.h"
#include "caffe2_lite/operator/block_copies.h"

namespace caffe2_lite {
namespace {

// Covers shape arithmetic, position ids and small masks, and keeps a cached Plan small.
constexpr int64_t kMaxElementsToComputeEarly = 4096;

// Where a Plan will end is not known, and a Program may have thousands of short ones.
constexpr int kNodesToReserveFor = 512;

std::atomic<int64_t> plans_made = 0;

using Kind = Plan::Step::Kind;

// The host may read what it has downloaded as soon as the step has run.
Kernel CopyKernel(bool to_device, size_t bytes) {
  return [=](const RunContext& run) {
    run.queue->Copy(to_device ? DeviceQueue::Direction::kToDevice : DeviceQueue::Direction::kToHost, run.In(0),
                    run.Out(0), bytes);
    if (!to_device) run.queue->Synchronize();
  };
}

class Planner {
 public:
  Planner(Runtime& runtime, const Schedule& schedule, int start, Device* device, LiveValues live,
          const std::vector<bool>* is_left_out = nullptr)
      : runtime_(runtime),
        schedule_(schedule),
        device_(device),
        live_(live),
        is_left_out_(is_left_out),
        caller_(runtime),
        start_(start),
        position_(start),
        first_port_(start < schedule.size() ? schedule.entries[start].first_input : 0) {}

  void PrepareNodes() {
    const int expected = std::min(schedule_.size() - position_, kNodesToReserveFor);
    slots_.reserve(4 * static_cast<size_t>(expected));
    storages_.reserve(expected);
    pending_.reserve(expected);
    for (; position_ < schedule_.size(); ++position_) {
      const Entry& entry = EntryAt(position_);
      if (is_left_out_ != nullptr && (*is_left_out_)[position_]) {
        slots_.resize(entry.end - first_port_);
      } else if (CanPrepare(entry)) {
        Add(entry);
      } else {
        break;
      }
    }
  }

  Plan Build() {
    PrepareNodes();
    ++plans_made;
    plan_.end = position_;
    DropUnreadSteps();
    // A step of an open Plan may copy other blocks on each call.
    if (device_ == nullptr && is_left_out_ == nullptr) ElideCopies();
    if (std::ranges::any_of(storages_, &Storage::on_device)) ClaimDevice();
    AssignAddresses();
    for (int position = start_; position < plan_.end; ++position) AddOutputs(EntryAt(position));
    return std::move(plan_);
  }

  std::vector<Placement> Place() {
    using Where = Placement::Where;
    std::string failure;
    try {
      PrepareNodes();
    } catch (const Error& error) {
      failure = error.what();
    }
    plan_.end = position_;
    DropUnreadSteps();
    std::vector<Placement> placements(plan_.end, {Where::kNowhere});
    placements.resize(schedule_.size());
    if (!failure.empty()) placements[position_].reason = failure;
    for (const PendingStep& step : pending_) {
      Placement& placement = placements[step.position];
      if (step.kind == Kind::kCopy) {
        ++placement.copies;
        continue;
      }
      placement.where = step.kind == Kind::kDevice ? Where::kDevice : Where::kHost;
      placement.reason = reasons_[step.position];
    }
    return placements;
  }

 private:
  using Entry = Schedule::Entry;
  using Port = Schedule::Port;

  // Memory that one or more values are in, through aliasing and in-place kernels.
  struct Storage {
    const TensorInfo* info;
    int first;
    int last;
    int input = -1;  // Its index among the Plan's inputs, if it is one.
    bool on_device = false;
    bool is_mirror = false;
    bool is_used = false;  // By a step that runs.
    int mirror = -1;  // The Storage on the other side, host or device, that holds a copy of what is in this one now.
    int last_write = -1;
    std::optional<Nesting::Place> place = {};  // If it lies inside another Storage.
    Plan::Address address = {};
  };

  // What is at a port: a tensor that is known by now, a Storage, or nothing.
  struct Slot {
    const TensorInfo* info = nullptr;
    const Tensor* known = nullptr;
    int storage = -1;
    bool is_constant = false;  // It is known, and its elements are the same in every Plan.
  };

  struct PendingStep {
    int position;
    Prepared prepared;
    Kind kind = Kind::kHost;
    int copied = -1;  // For a copy, the Storage that it reads, and the one that it writes.
    int mirror = -1;
  };

  const Entry& EntryAt(int position) const { return schedule_.entries[position]; }
  const Slot& SlotAt(int port) const { return slots_[port - first_port_]; }
  std::span<const Slot> Slots(int first, int end) const {
    return std::span(slots_).subspan(first - first_port_, end - first);
  }
  std::span<const Slot> InputsOf(const Entry& entry) const { return Slots(entry.first_input, entry.first_output); }
  std::span<const Slot> OutputsOf(const Entry& entry) const { return Slots(entry.first_output, entry.end); }
  bool IsProducedHere(const Port& input) const { return input.source >= first_port_ && SlotAt(input.source).info; }

  LiveValue Live(const Value& value) const { return value.constant ? LiveValue{{}, &*value.constant} : live_(value); }

  // Equal ones get the same address.
  const TensorInfo* Intern(const TensorInfo& info) { return &*plan_.infos.insert(info).first; }

  bool CanPrepare(const Entry& entry) const {
    if (entry.is_dynamic || (entry.is_identity && !IsTensor(schedule_.ports[entry.first_input]))) return false;
    if (device_ != nullptr && entry.device != nullptr && entry.device != device_) return false;
    for (int port = entry.first_input; port < entry.first_output; ++port) {
      const Port& input = schedule_.ports[port];
      if (!input.is_read_while_preparing || input.constant != nullptr) continue;
      if (IsProducedHere(input) ? !SlotAt(input.source).known : Live(*input.value).blob == nullptr) return false;
    }
    return true;
  }

  bool IsTensor(const Port& input) const {
    const Blob* blob = IsProducedHere(input) ? nullptr : Live(*input.value).blob;
    return blob == nullptr || blob->is_tensor();
  }

  Slot SlotFor(const Port& input, const Entry& reader) {
    if (input.value == nullptr) return {};
    if (input.constant != nullptr) return {&input.constant->info, &input.constant->tensor, -1, true};
    if (IsProducedHere(input)) return SlotAt(input.source);
    Slot& slot = plan_inputs_[input.value];
    if (slot.info != nullptr) return slot;
    const LiveValue live = Live(*input.value);
    C2L_CHECK(live.blob == nullptr || live.blob->is_tensor(), reader.node->origin.location, ": ",
              Quoted(input.value->name), " is ", Describe(*live.blob), " but must be a tensor");
    if (live.is_fixed) return slot = {Intern(live.info), &plan_.known.emplace_back(live.blob->tensor())};
    slot = {Intern(live.info), nullptr, static_cast<int>(storages_.size())};
    const bool on_device = device_ != nullptr && live.device == device_;
    storages_.push_back({slot.info, position_, position_, static_cast<int>(plan_.inputs.size()), on_device});
    plan_.inputs.push_back({input.value->id, live.info, live.device});
    return slot;
  }

  Operand AddInput(const Port& input, const Entry& reader) {
    const Slot& slot = slots_.emplace_back(SlotFor(input, reader));
    if (slot.known || !input.is_read_while_preparing) return {slot.info, slot.known, input.constant != nullptr};
    // The caller's memory may change later, so the Plan keeps its own copy, which is also what a kernel may keep.
    const Tensor& contents = plan_.known.emplace_back(live_(*input.value).blob->tensor().Clone());
    plan_.inputs[storages_[slot.storage].input].contents = contents;
    return {slot.info, &contents};
  }

  // Each layer of a network repeats the shape arithmetic of the one before, on tensors of the same shapes. That is most
  // of its nodes, so one that needed no kernel is remembered by its kind and by what was known of its operands.
  void Add(const Entry& entry) {
    CheckInterrupt();
    const auto append = [&](uintptr_t word) { key_.append(reinterpret_cast<const char*>(&word), sizeof(word)); };
    key_.clear();
    append(entry.kind);
    operands_.clear();
    for (int port = entry.first_input; port < entry.first_output; ++port) {
      const Operand& operand = operands_.emplace_back(AddInput(schedule_.ports[port], entry));
      append(operand.value ? reinterpret_cast<uintptr_t>(operand.value) : reinterpret_cast<uintptr_t>(operand.info));
    }
    if (const auto found = settled_.find(key_); found != settled_.end()) return Repeat(entry, *found->second);

    Prepared prepared = PrepareNode(runtime_, *entry.node, operands_);
    if (IsKnownWhilePlanning(entry, prepared, operands_)) {
      ComputeNow(entry, prepared);
    } else if (prepared.aliases_input) {
      DefineAlias(entry, Intern(prepared.outputs[0]));
    } else {
      return AddStep(entry, std::move(prepared));
    }
    settled_.emplace(key_, &entry);
  }

  // Fills the slots of the node's outputs with `slot_of(index)`.
  template <class SlotOf>
  void DefineOutputs(const Entry& entry, const SlotOf& slot_of) {
    for (int port = entry.first_output; port < entry.end; ++port) {
      const Port& output = schedule_.ports[port];
      const Slot slot = output.value != nullptr ? slot_of(port - entry.first_output) : Slot{};
      if (slot.storage >= 0) storages_[slot.storage].last = std::max(storages_[slot.storage].last, output.last_use);
      slots_.push_back(slot);
    }
  }

  void DefineAlias(const Entry& entry, const TensorInfo* info) {
    DefineOutputs(entry, [&](int) { return Slot{info, nullptr, InputsOf(entry)[0].storage}; });
  }

  void Repeat(const Entry& entry, const Entry& earlier) {
    if (const Slot& first = OutputsOf(earlier)[0]; first.storage >= 0) return DefineAlias(entry, first.info);
    DefineOutputs(entry, [&](int index) { return OutputsOf(earlier)[index]; });
  }

  void ComputeNow(const Entry& entry, const Prepared& prepared) {
    std::vector<Blob> results = RunPrepared(*entry.node, prepared, operands_, caller_);
    const bool is_constant = prepared.aliases_input && InputsOf(entry)[0].is_constant;
    DefineOutputs(entry, [&](int index) {
      return Slot{Intern(prepared.outputs[index]), &plan_.known.emplace_back(std::move(results[index]).tensor()), -1,
                  is_constant};
    });
  }

  void AddStep(const Entry& entry, Prepared prepared) {
    const bool on_device = device_ != nullptr && prepared.kernel && MoveToDevice(entry, prepared);
    if (device_ != nullptr && prepared.kernel) BringInputs(entry, prepared, on_device);
    DefineOutputs(entry, [&](int index) {
      Slot slot = {Intern(prepared.outputs[index]), nullptr, index == 0 ? StorageToReuse(entry, prepared) : -1};
      if (slot.storage < 0) {
        slot.storage = static_cast<int>(storages_.size());
        storages_.push_back({slot.info, position_, position_, -1, on_device});
      }
      storages_[slot.storage].mirror = -1;
      storages_[slot.storage].last_write = position_;
      return slot;
    });
    if (prepared.kernel) pending_.push_back({position_, std::move(prepared), on_device ? Kind::kDevice : Kind::kHost});
  }

  // Replaces the host's kernel with the device's, if the node is to run there.
  bool MoveToDevice(const Entry& entry, Prepared& prepared) {
    if (entry.device == nullptr) return false;
    const auto is_on_device = [&](const Slot& slot) { return slot.storage >= 0 && storages_[slot.storage].on_device; };
    std::string reason = "shape arithmetic";
    if (std::ranges::any_of(InputsOf(entry), is_on_device) || !IsShapeArithmetic(operands_, prepared)) {
      if (std::optional<Prepared> moved = PrepareOnDevice(runtime_, *entry.node, operands_, prepared, reason)) {
        prepared = *std::move(moved);
        return true;
      }
    }
    reasons_[position_] = std::move(reason);
    return false;
  }

  // Makes the node read the mirror of each input that is on the other side.
  void BringInputs(const Entry& entry, const Prepared& prepared, bool on_device) {
    for (int port = entry.first_input; port < entry.first_output; ++port) {
      int& index = slots_[port - first_port_].storage;
      if (index < 0 || storages_[index].on_device == on_device || prepared.Absorbs(port - entry.first_input)) continue;
      if (storages_[index].mirror < 0) AddMirror(index);
      index = storages_[index].mirror;
      storages_[index].last = position_;
    }
  }

  // The Plan's inputs are copied before any other step, so that the device's steps follow each other.
  void AddMirror(int index) {
    const Storage source = storages_[index];
    const int mirror = storages_[index].mirror = static_cast<int>(storages_.size());
    storages_.push_back({source.info, source.input >= 0 ? start_ : position_, position_, -1, !source.on_device, true});
    Prepared copy;
    copy.kernel = CopyKernel(!source.on_device, ByteSize(source.info->dtype, source.info->shape));
    pending_.insert(source.input >= 0 ? pending_.begin() : pending_.end(),
                    {position_, std::move(copy), Kind::kCopy, index, mirror});
  }

  // The storage of an input that dies here and that the kernel may overwrite, or -1.
  int StorageToReuse(const Entry& entry, const Prepared& prepared) const {
    const std::span<const Slot> inputs = InputsOf(entry);
    if (entry.writes_state) return inputs[0].storage;
    for (const int input : prepared.in_place_inputs) {
      const int index = inputs[input].storage;
      if (index < 0 || !prepared.kernel) continue;
      const Storage& storage = storages_[index];
      if (storage.input < 0 && !storage.is_mirror && storage.last == position_ &&
          storage.info->dtype == prepared.outputs[0].dtype && storage.info->size() == prepared.outputs[0].size() &&
          std::ranges::count(inputs, index, &Slot::storage) == 1) {
        return index;
      }
    }
    return -1;
  }

  // A node whose output is wanted only for its shape need not run, nor need those before it that it alone reads.
  void DropUnreadSteps() {
    const auto is_needed = [&](const Slot& output) {
      return output.storage >= 0 && (storages_[output.storage].is_used || storages_[output.storage].last >= plan_.end);
    };
    for (size_t i = pending_.size(); i-- > 0;) {
      if (PendingStep& step = pending_[i]; step.kind == Kind::kCopy) {
        if (storages_[step.mirror].is_used) {
          storages_[step.copied].is_used = true;
        } else {
          step.prepared.kernel = nullptr;
        }
        continue;
      }
      const Entry& entry = EntryAt(pending_[i].position);
      if (!entry.writes_state && std::ranges::none_of(OutputsOf(entry), is_needed)) {
        pending_[i].prepared.kernel = nullptr;
        continue;
      }
      for (size_t index = 0; const Slot& slot : Slots(entry.first_input, entry.end)) {
        if (!pending_[i].prepared.Absorbs(index++) && slot.storage >= 0) storages_[slot.storage].is_used = true;
      }
    }
    std::erase_if(pending_, [](const PendingStep& step) { return !step.prepared.kernel; });
  }

  bool IsInArena(const Storage& storage) const {
    return storage.input < 0 && storage.last < plan_.end && storage.info->dtype != DType::kString;
  }

  Nesting StartNesting() const {
    std::vector<Nesting::Memory> memories;
    memories.reserve(storages_.size());
    for (const Storage& storage : storages_) {
      // An input is the caller's, and so must keep its elements to the end.
      const int last = storage.input >= 0 ? plan_.end : storage.last;
      const size_t bytes = storage.info->size() * DTypeSize(storage.info->dtype);
      memories.push_back({{bytes, storage.first, last}, storage.last_write, !IsInArena(storage)});
    }
    return Nesting(std::move(memories));
  }

  // Puts storages inside others where that spares a copy, and drops the steps that have none left to make.
  void ElideCopies() {
    std::optional<Nesting> nesting;
    std::vector<Nesting::Copy> copies;
    for (PendingStep& step : pending_) {
      const auto* const kernel = step.prepared.kernel.target<BlockCopies>();
      if (kernel == nullptr) continue;
      if (!nesting) nesting = StartNesting();
      const Entry& entry = EntryAt(step.position);
      copies.clear();
      for (const BlockCopies::Block& block : kernel->blocks()) {
        const Nesting::Place from = {InputsOf(entry)[block.input].storage, static_cast<size_t>(block.from)};
        const Nesting::Place to = {OutputsOf(entry)[block.output].storage, static_cast<size_t>(block.to)};
        if (from.memory >= 0) copies.push_back({from, to, static_cast<size_t>(block.bytes)});
      }
      if (nesting->Elide(step.position, copies) == kernel->blocks().size()) step.prepared.kernel = nullptr;
    }
    if (!nesting) return;
    std::erase_if(pending_, [](const PendingStep& step) { return !step.prepared.kernel; });
    for (int index = 0; Storage & storage : storages_) {
      if (const Nesting::Place place = nesting->PlaceOf(index); place.memory != index) storage.place = place;
      storage.first = nesting->LifetimeOf(index).first;
      storage.last = nesting->LifetimeOf(index++).last;
    }
  }

  void ClaimDevice() {
    static std::atomic<uintptr_t> plans = 0;
    plan_.device = device_;
    plan_.id = ++plans;
  }

  Plan::Address AddressOf(const Slot& slot) const {
    if (slot.known) return {.fixed = slot.known->raw_data()};
    return slot.storage >= 0 ? storages_[slot.storage].address : Plan::Address{};
  }

  Plan::Address Upload(const Tensor& known, bool is_constant) {
    if (runtime_.use == Device::Use::kPlanning) return {};
    const void*& data = uploads_[&known];
    if (data == nullptr) {
      data = plan_.known
                 .emplace_back(is_constant ? UploadConstant(runtime_.cache, *device_, known) : CopyTo(device_, known))
                 .device_data();
    }
    return {.fixed = data};
  }

  void AssignAddresses() {
    for (Storage& storage : storages_) {
      if (storage.input >= 0) {
        storage.address.base = Plan::InputBase(storage.input);
      } else if (!IsInArena(storage)) {
        storage.address.base = plan_.BufferBase(plan_.buffers.size());
        plan_.buffers.push_back({*storage.info, storage.on_device});
      }
    }
    std::vector<size_t> scratch(pending_.size());
    plan_.arena_bytes = LayOut(/*on_device=*/false, scratch);
    if (plan_.device != nullptr) plan_.device_arena_bytes = LayOut(/*on_device=*/true, scratch);
    for (Storage& storage : storages_) {
      if (!storage.place) continue;
      storage.address = storages_[storage.place->memory].address;
      storage.address.offset += storage.place->offset;
    }

    plan_.steps.reserve(pending_.size());
    size_t operands = 0;
    for (const PendingStep& step : pending_)
      operands += EntryAt(step.position).end - EntryAt(step.position).first_input;
    plan_.operands.reserve(operands);
    plan_.operand_infos.reserve(operands);
    for (size_t i = 0; i < pending_.size(); ++i) {
      pending_[i].kind == Kind::kCopy ? EmitCopy(pending_[i]) : EmitStep(pending_[i], scratch[i]);
    }
  }

  // Gives one side's steps their scratch memory, and its other storages their addresses. Returns the arena's size.
  size_t LayOut(bool on_device, std::vector<size_t>& scratch) {
    std::vector<Lifetime> lifetimes;
    std::vector<size_t*> offsets;
    lifetimes.reserve(pending_.size() + storages_.size());
    offsets.reserve(lifetimes.capacity());
    for (size_t i = 0; i < pending_.size(); ++i) {
      const PendingStep& step = pending_[i];
      if (step.kind != (on_device ? Kind::kDevice : Kind::kHost)) continue;
      lifetimes.push_back({step.prepared.scratch_bytes, step.position, step.position});
      offsets.push_back(&scratch[i]);
    }
    for (Storage& storage : storages_) {
      if (storage.address.base >= 0 || storage.on_device != on_device) continue;
      storage.address.base = on_device ? Plan::kDeviceArenaBase : Plan::kArenaBase;
      if (!storage.is_used || storage.place) continue;
      lifetimes.push_back({ByteSize(storage.info->dtype, storage.info->shape), storage.first, storage.last});
      offsets.push_back(&storage.address.offset);
    }
    const ArenaLayout layout = LayOutArena(lifetimes);
    for (size_t i = 0; i < offsets.size(); ++i) *offsets[i] = layout.offsets[i];
    return layout.bytes;
  }

  void EmitStep(PendingStep& step, size_t scratch) {
    const Entry& entry = EntryAt(step.position);
    plan_.steps.push_back({std::move(step.prepared.kernel), entry.node, step.kind, scratch, plan_.operands.size(),
                           entry.first_output - entry.first_input, entry.end - entry.first_output});
    for (int port = entry.first_input; port < entry.end; ++port) {
      const Slot slot = step.prepared.Absorbs(port - entry.first_input) ? Slot{} : SlotAt(port);
      plan_.operands.push_back(slot.known && step.kind == Kind::kDevice ? Upload(*slot.known, slot.is_constant)
                                                                        : AddressOf(slot));
      plan_.operand_infos.push_back(SlotAt(port).info);
    }
  }

  void EmitCopy(PendingStep& step) {
    plan_.steps.push_back(
        {std::move(step.prepared.kernel), EntryAt(step.position).node, step.kind, 0, plan_.operands.size(), 1, 1});
    for (const int index : {step.copied, step.mirror}) {
      plan_.operands.push_back(storages_[index].address);
      plan_.operand_infos.push_back(storages_[index].info);
    }
  }

  // Adds the node's results that are needed after the Plan.
  void AddOutputs(const Entry& entry) {
    for (int port = entry.first_output; port < entry.end; ++port) {
      const Port& output = schedule_.ports[port];
      const Slot& slot = SlotAt(port);
      if (output.last_use < plan_.end || slot.info == nullptr) continue;
      plan_.outputs.push_back(
          {output.value->id, *slot.info, AddressOf(slot), slot.known ? std::optional(*slot.known) : std::nullopt});
    }
  }

  Runtime& runtime_;
  const Schedule& schedule_;
  Device* device_;
  LiveValues live_;
  const std::vector<bool>* is_left_out_;  // By position. The ports of such a node have empty slots.
  Caller caller_;
  Plan plan_;
  int start_;
  int position_;
  int first_port_;
  std::vector<Slot> slots_;  // One for each port from the first on.
  std::vector<Storage> storages_;
  std::vector<PendingStep> pending_;
  // A model may plan on every call, so the tables are freed all at once.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<const Value*, Slot> plan_inputs_{&memory_};
  std::pmr::unordered_map<std::pmr::string, const Entry*> settled_{&memory_};
  std::pmr::unordered_map<const Tensor*, const void*> uploads_{&memory_};
  std::unordered_map<int, std::string> reasons_;  // By position, why a node does not get its device.
  // Of the node that is being added.
  std::vector<Operand> operands_;
  std::pmr::string key_;
};

}  // namespace

Plan MakePlan(Runtime& runtime, const Schedule& schedule, int start, Device* device, LiveValues live) {
  Plan plan = Planner(runtime, schedule, start, device, live).Build();
  SkipUnreadRows(runtime, plan);
  return plan;
}

Plan MakePlanWithout(Runtime& runtime, const Schedule& schedule, const std::vector<bool>& is_left_out,
                     LiveValues live) {
  return Planner(runtime, schedule, 0, nullptr, live, &is_left_out).Build();
}

int64_t PlansMade() { return plans_made; }

bool IsKnownWhilePlanning(const Schedule::Entry& entry, const Prepared& prepared, std::span<const Operand> operands) {
  if (prepared.value) return true;
  if (prepared.aliases_input) return operands[0].value != nullptr;
  const auto is_known = [](const Operand& operand) { return operand.info == nullptr || operand.value != nullptr; };
  const auto is_small = [](const TensorInfo& info) { return info.size() <= kMaxElementsToComputeEarly; };
  return std::ranges::all_of(operands, is_known) && std::ranges::all_of(prepared.outputs, is_small) && !entry.is_random;
}

void CheckShapes(Runtime& runtime, const Schedule& schedule, LiveValues live) {
  Planner(runtime, schedule, 0, nullptr, live).PrepareNodes();
}

std::vector<Placement> PlaceNodes(Runtime& runtime, const Schedule& schedule, LiveValues live) {
  return Planner(runtime, schedule, 0, schedule.DeviceFrom(0), live).Place();
}

}  // namespace caffe2_lite
