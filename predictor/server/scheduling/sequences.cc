#include "predictor/server/scheduling/sequences.h"

#include <utility>

namespace caffe2_lite::server {
namespace {

[[noreturn]] void FailAsNotOpen(const SequenceId& id) {
  const auto* const text = std::get_if<std::string>(&id);
  Fail("the sequence ", text != nullptr ? Quoted(*text) : StrCat(std::get<uint64_t>(id)),
       " is not open: it has ended or expired, or no request with sequence_start has succeeded");
}

size_t BytesOf(const Blob& blob) {
  if (blob.is_tensor()) return blob.tensor().nbytes();
  size_t bytes = 0;
  if (blob.kind() == Blob::Kind::kSequence) {
    for (const Blob& element : blob.sequence()) bytes += BytesOf(element);
  }
  return bytes;
}

}  // namespace

std::unique_ptr<Sequences::Turn> Sequences::Join(const std::shared_ptr<ServedModel>& model, const SequenceStep& step) {
  if (size() >= max_count_ || states_.used() >= max_bytes_) Expire();
  const std::scoped_lock lock(mutex_);
  const Key key = {model->name, step.id};
  auto found = table_.find(key);
  const bool is_open = found != table_.end() && (!found->second.turns.empty() || Clock::now() < found->second.expiry);
  if (!is_open && !step.is_start) FailAsNotOpen(step.id);
  const bool needs_room = !step.is_end && (step.is_start || found->second.is_growing);
  C2L_CHECK(!needs_room || states_.used() < max_bytes_, ErrorCode::kResource, "the open sequences hold ",
            states_.used(), " bytes, and the server's limit is ", max_bytes_);
  if (found == table_.end()) {
    C2L_CHECK(table_.size() < max_count_, ErrorCode::kResource, "the server's limit of ", max_count_,
              " open sequences is reached");
    found = table_.emplace(key, Sequence{.model = model, .memory = Reservation(states_)}).first;
  }
  Sequence& sequence = found->second;
  ++sequence.last_joined;
  if (step.is_start) {
    sequence.last_start = sequence.last_joined;
    sequence.model = model;
  }
  return std::make_unique<Turn>(*this, found, step);
}

void Sequences::Expire() {
  EraseIdle([now = Clock::now()](const Sequence& sequence) { return now >= sequence.expiry; });
}

void Sequences::EndAllBut(const std::set<std::string>& models) {
  EraseIdle([&](const Sequence& sequence) { return !models.contains(sequence.model->name); });
}

void Sequences::EraseIdle(FunctionRef<bool(const Sequence&)> is_over) {
  Table erased;  // They are freed outside the lock.
  const std::scoped_lock lock(mutex_);
  for (auto next = table_.begin(); next != table_.end();) {
    const auto sequence = next++;
    if (sequence->second.turns.empty() && is_over(sequence->second)) erased.insert(table_.extract(sequence));
  }
}

std::shared_ptr<ServedModel> Sequences::FindModel(const std::string& name, int64_t version) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [_, sequence] : table_) {
    if (sequence.model->version == version && sequence.model->name == name) return sequence.model;
  }
  return nullptr;
}

size_t Sequences::size() const {
  const std::scoped_lock lock(mutex_);
  return table_.size();
}

Sequences::Turn::Turn(Sequences& owner, Table::iterator sequence, const SequenceStep& step)
    : owner_(owner),
      sequence_(sequence),
      model_(sequence->second.model),
      number_(sequence->second.last_joined),
      start_(sequence->second.last_start),
      ahead_(sequence->second.turns.empty() ? 0 : *sequence->second.turns.rbegin()),
      is_end_(step.is_end) {
  sequence_->second.turns.insert(number_);
}

Sequences::Turn::~Turn() {
  Table::node_type ended;
  const std::scoped_lock lock(owner_.mutex_);
  Sequence& sequence = sequence_->second;
  sequence.expiry = Clock::now() + model_->settings().sequence_idle;
  sequence.turns.erase(number_);
  // A start ends what was before it, even if it fails.
  if (sequence.turns.empty() && sequence.opener != sequence.last_start) ended = owner_.table_.extract(sequence_);
}

void Sequences::Turn::CheckState() const {
  const std::scoped_lock lock(owner_.mutex_);
  const Sequence& sequence = sequence_->second;
  if (sequence.opener != start_) FailAsNotOpen(std::get<SequenceId>(sequence_->first));
  C2L_CHECK(ahead_ == 0 || sequence.last_taken == ahead_,
            "the request before this one in its sequence has failed; "
            "send that again first");
}

Results Sequences::Turn::Call(std::span<const NamedBlob> inputs, const RunOptions& options) {
  std::optional<Stream>& stream = sequence_->second.stream;
  if (number_ == start_) {
    stream = model_->NewStream();
  } else {
    CheckState();
  }
  Results results = stream ? stream->Call(inputs, options) : model_->predictor.Call(inputs, options);
  Commit(/*stays_open=*/!is_end_);
  return results;
}

void Sequences::Turn::End() { Commit(/*stays_open=*/false); }

void Sequences::Turn::Commit(bool stays_open) {
  Sequence& sequence = sequence_->second;
  if (!stays_open) sequence.stream.reset();
  size_t bytes = 0;
  if (sequence.stream) {
    for (const auto& [_, blob] : sequence.stream->state()) bytes += BytesOf(blob);
  }
  const bool has_grown = number_ != start_ && bytes > sequence.memory.bytes();
  sequence.memory.Set(bytes);
  const std::scoped_lock lock(owner_.mutex_);
  sequence.is_growing = has_grown;
  sequence.last_taken = number_;
  sequence.opener = stays_open ? start_ : 0;
}

}  // namespace caffe2_lite::server
