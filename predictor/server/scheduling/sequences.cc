#include "predictor/server/scheduling/sequences.h"

#include <utility>

namespace caffe2_lite::server {
namespace {

[[noreturn]] void FailAsNotOpen(const SequenceId& id) {
  const auto* const text = std::get_if<std::string>(&id);
  Fail("the sequence ", text != nullptr ? Quoted(*text) : StrCat(std::get<uint64_t>(id)),
       " is not open: it has ended or expired, or its first request lacked sequence_start");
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
  C2L_CHECK(step.is_end || states_.used() < max_bytes_, ErrorCode::kResource, "the open sequences hold ",
            states_.used(), " bytes, and the server's limit is ", max_bytes_);
  const std::scoped_lock lock(mutex_);
  const Key key = {model->name, step.id};
  auto found = table_.find(key);
  const bool is_open = found != table_.end() && (found->second.turns > 0 || Clock::now() < found->second.expiry);
  if (!is_open && !step.is_start) FailAsNotOpen(step.id);
  if (found == table_.end()) {
    C2L_CHECK(table_.size() < max_count_, ErrorCode::kResource, "the server's limit of ", max_count_,
              " open sequences is reached");
    found = table_.emplace(key, Sequence{.model = model, .memory = Reservation(states_)}).first;
  }
  if (!is_open) found->second.is_open = false;
  return std::make_unique<Turn>(*this, found, step.is_start ? model : found->second.model, step);
}

void Sequences::Expire() {
  Table expired;  // They are freed outside the lock.
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  for (auto next = table_.begin(); next != table_.end();) {
    const auto sequence = next++;
    if (sequence->second.turns == 0 && now >= sequence->second.expiry) expired.insert(table_.extract(sequence));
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

Sequences::Turn::Turn(Sequences& owner, Table::iterator sequence, std::shared_ptr<ServedModel> model,
                      const SequenceStep& step)
    : owner_(owner), sequence_(sequence), model_(std::move(model)), is_start_(step.is_start), is_end_(step.is_end) {
  ++sequence_->second.turns;
}

Sequences::Turn::~Turn() {
  Table::node_type ended;
  const std::scoped_lock lock(owner_.mutex_);
  Sequence& sequence = sequence_->second;
  sequence.expiry = Clock::now() + model_->settings().sequence_idle;
  if (--sequence.turns == 0 && !sequence.is_open) ended = owner_.table_.extract(sequence_);
}

Results Sequences::Turn::Call(std::span<const NamedBlob> inputs, const RunOptions& options) {
  Sequence& sequence = sequence_->second;
  if (const std::scoped_lock lock(owner_.mutex_); !is_start_ && !sequence.is_open)
    FailAsNotOpen(std::get<SequenceId>(sequence_->first));
  std::optional<Stream> fresh = is_start_ ? model_->NewStream() : std::nullopt;
  std::optional<Stream>& stream = is_start_ ? fresh : sequence.stream;
  Results results = stream ? stream->Call(inputs, options) : model_->predictor.Call(inputs, options);
  if (is_start_) sequence.stream = std::move(fresh);
  Commit(/*is_open=*/!is_end_);
  return results;
}

void Sequences::Turn::End() { Commit(/*is_open=*/false); }

void Sequences::Turn::Commit(bool is_open) {
  Sequence& sequence = sequence_->second;
  if (!is_open) sequence.stream.reset();
  size_t bytes = 0;
  if (sequence.stream) {
    for (const auto& [_, blob] : sequence.stream->state()) bytes += BytesOf(blob);
  }
  sequence.memory.Set(bytes);
  const std::scoped_lock lock(owner_.mutex_);
  sequence.is_open = is_open;
  if (is_start_) sequence.model = model_;
}

}  // namespace caffe2_lite::server
