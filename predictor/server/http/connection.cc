#include "predictor/server/http/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>

namespace caffe2_lite::server {
namespace {

using namespace std::chrono_literals;
using boost::system::error_code;

// Longer than the minute after which load balancers close theirs, so that they do not race with us.
constexpr Clock::duration kIdleTime = 75s;
// How often a request that waits or runs is checked for a client that has gone.
constexpr Clock::duration kWatchInterval = 100ms;
// How long a client may go on sending after a refusal. Many read nothing until they have sent all.
constexpr Clock::duration kLingerTime = 3s;
// While the server stops: the time for a request that is on its way to begin, and for one that has begun to end.
constexpr Clock::duration kDrainIdleTime = 100ms;
constexpr Clock::duration kDrainReadTime = 3s;
// Each byte earns a client this much more time, so one that trickles less than 16 kB a second is cut off.
constexpr Clock::duration kTimePerByte = 60us;

constexpr size_t kSmallestRead = 4 << 10;
constexpr size_t kLargestRead = 256 << 10;
// With little unsent data in the kernel, a write ends as the client reads, and so shows its progress.
constexpr int kMostUnsentBytes = 128 << 10;

}  // namespace

Connection::Connection(Socket socket, Site& site)
    : site_(site), socket_(std::move(socket)), timer_(socket_.get_executor()) {}

Connection::~Connection() {
  const std::scoped_lock lock(site_.mutex);
  if (listing_) site_.connections.erase(*listing_);
}

void Connection::Start() {
  {
    const std::scoped_lock lock(site_.mutex);
    listing_ = site_.connections.insert(site_.connections.end(), weak_from_this());
  }
  asio::post(socket_.get_executor(), [this, self = shared_from_this()] {
    error_code ignored;
    std::ignore = socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
    std::ignore = socket_.non_blocking(true, ignored);
    setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &kMostUnsentBytes, sizeof kMostUnsentBytes);
    if (phase_ != Phase::kClosed) AwaitRequest();
  });
}

void Connection::Drain() {
  asio::post(socket_.get_executor(), [this, self = shared_from_this()] {
    is_draining_ = true;
    if (phase_ == Phase::kIdle) SetDeadline(Clock::now() + kDrainIdleTime);
    if (phase_ == Phase::kReading) SetDeadline(std::min(deadline_, Clock::now() + kDrainReadTime));
  });
}

void Connection::Abort() {
  waiting_since_ = Clock::time_point::max();
  asio::post(socket_.get_executor(), [self = shared_from_this()] { self->Close(); });
}

void Connection::Enter(Phase phase, Clock::duration allowed) {
  const Clock::time_point now = Clock::now();
  phase_ = phase;
  waiting_since_ = phase == Phase::kWorking ? Clock::time_point::max() : now;
  SetDeadline(now + allowed);
}

void Connection::SetDeadline(Clock::time_point deadline) {
  deadline_ = deadline;
  if (deadline >= timer_expiry_) return;
  timer_expiry_ = deadline;
  timer_.expires_at(deadline);
  timer_.async_wait([self = shared_from_this()](const error_code& error) {
    if (!error) self->OnTimer();
  });
}

void Connection::NoteProgress(size_t bytes) {
  if (is_draining_) return;
  deadline_ = std::min(deadline_ + kTimePerByte * static_cast<int64_t>(bytes), Clock::now() + site_.settings.patience);
}

void Connection::OnTimer() {
  timer_expiry_ = Clock::time_point::max();
  if (phase_ == Phase::kClosed) return;
  if (Clock::now() < deadline_) return SetDeadline(deadline_);
  if (phase_ == Phase::kWorking) return WatchWork();
  if (phase_ == Phase::kReading) {
    const Response response = ErrorResponse(Status::kRequestTimeout, "the request came too slowly");
    error_code ignored;
    socket_.write_some(asio::buffer(FormatHeader(response, /*keep_alive=*/false) + response.body), ignored);
  }
  Close();
}

void Connection::AwaitRequest() {
  Enter(Phase::kIdle, is_draining_ ? kDrainIdleTime : kIdleTime);
  read_size_ = kSmallestRead;
  if (!input_.empty()) {  // The handler of the last request may not have returned yet.
    return asio::post(socket_.get_executor(), [self = shared_from_this()] {
      if (self->phase_ == Phase::kIdle) self->Parse();
    });
  }
  if (input_.capacity() > kSmallestRead) input_.shrink_to_fit();
  Receive();
}

void Connection::Receive() {
  const size_t kept = input_.size();
  input_.resize(kept + read_size_);
  const auto on_read = [this, self = shared_from_this(), kept](const error_code& error, size_t count) {
    if (error || phase_ == Phase::kClosed) return Close();
    input_.resize(phase_ == Phase::kLingering ? 0 : kept + count);
    if (count == read_size_) read_size_ = std::min(4 * read_size_, kLargestRead);
    if (phase_ == Phase::kLingering) return Receive();
    NoteProgress(phase_ == Phase::kReading ? count : 0);
    Parse();
  };
  socket_.async_read_some(asio::buffer(input_) + kept, on_read);
}

void Connection::Parse() try {
  if (phase_ == Phase::kIdle) {
    Enter(Phase::kReading, is_draining_ ? kDrainReadTime : site_.settings.patience);
    reader_.emplace(site_.settings.max_body, site_.pool);
    has_sent_continue_ = false;
  }
  input_.erase(0, reader_->Read(input_));
  if (reader_->awaits_continue() && !std::exchange(has_sent_continue_, true)) {
    constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
    error_code ignored;
    if (socket_.write_some(asio::buffer(kContinue), ignored) != kContinue.size()) return Close();
  }
  if (!reader_->is_done()) return Receive();
  Enter(Phase::kWorking, kWatchInterval);
  reader_->is_large() ? AwaitDecoder() : Handle();
} catch (const std::exception& error) {
  Refuse(ErrorResponse(error));
}

void Connection::AwaitDecoder() {
  site_.decoders.Enter(
      [self = shared_from_this(), guard = asio::make_work_guard(socket_.get_executor())](Turnstile::Pass pass) {
        asio::post(guard.get_executor(), [self, pass = std::move(pass)] {
          if (self->phase_ == Phase::kWorking) self->Handle();
        });
      });
  pending_ = {Clock::now() + site_.settings.patience, [this](bool is_gone) {
                if (!is_gone)
                  Refuse(ErrorResponse(Status::kUnavailable, "the server is busy with other large requests"));
              }};
}

void Connection::Handle() {
  pending_ = {};
  keeps_alive_ = reader_->keeps_alive();
  is_head_ = reader_->is_head();
  // The guard keeps the server running until a reply from a thread of another's has come.
  const Reply reply = [self = shared_from_this(),
                       guard = asio::make_work_guard(socket_.get_executor())](Response response) {
    asio::dispatch(guard.get_executor(),
                   [self, response = std::move(response)]() mutable { self->Respond(std::move(response)); });
  };
  try {
    const Request request = reader_->Take();
    reader_.reset();
    Pending pending = site_.handler(request, reply);
    if (phase_ != Phase::kWorking) return;
    pending_ = std::move(pending);
    SetDeadline(std::min(deadline_, pending_.deadline));
  } catch (const std::exception& error) {
    reader_.reset();
    Respond(ErrorResponse(error));
  }
}

void Connection::WatchWork() {
  if (HasClientGone()) return Close();
  const Clock::time_point now = Clock::now();
  if (now >= pending_.deadline) {
    pending_.deadline = Clock::time_point::max();
    Withdraw(/*is_gone=*/false);
  }
  if (phase_ == Phase::kWorking) SetDeadline(std::min(now + kWatchInterval, pending_.deadline));
}

// A client that has only stopped sending looks like one that has gone, until something is sent to it. So it gets the
// first letter of its response early, which one that has gone answers with a reset.
bool Connection::HasClientGone() {
  pollfd state = {socket_.native_handle(), POLLRDHUP, 0};
  if (poll(&state, 1, 0) <= 0) return false;
  if ((state.revents & (POLLERR | POLLHUP)) != 0) return true;
  error_code ignored;
  if (sent_ == 0) sent_ = socket_.write_some(asio::buffer("HTTP", 1), ignored);
  return false;
}

// It may reply at once, which clears `pending_`.
void Connection::Withdraw(bool is_gone) {
  if (const auto withdraw = pending_.withdraw) withdraw(is_gone);
}

// Where the next request begins is not known, so the connection ends.
void Connection::Refuse(Response response) {
  is_head_ = reader_ && reader_->is_head();
  reader_.reset();
  keeps_alive_ = false;
  Respond(std::move(response));
}

void Connection::Respond(Response response) {
  pending_ = {};
  if (phase_ == Phase::kClosed) return;
  Enter(Phase::kWriting, site_.settings.patience);
  keeps_alive_ = keeps_alive_ && !is_draining_;
  header_ = FormatHeader(response, keeps_alive_);
  response_ = std::move(response);
  if (is_head_) response_.body.clear();
  Send();
}

// Most responses go in one write, which then needs no handler, and so wakes no other thread.
void Connection::Send() {
  const std::array unsent = {asio::buffer(header_) + sent_,
                             asio::buffer(response_.body) + (sent_ - std::min(sent_, header_.size()))};
  error_code error;
  const size_t count = socket_.write_some(unsent, error);
  if (error && error != asio::error::would_block) return Close();
  NoteProgress(count);
  sent_ += count;
  if (sent_ < header_.size() + response_.body.size()) {
    return socket_.async_wait(Socket::wait_write, [self = shared_from_this()](const error_code& failure) {
      failure || self->phase_ == Phase::kClosed ? self->Close() : self->Send();
    });
  }
  sent_ = 0;
  std::ignore = std::exchange(response_, {});  // Assigning would keep the body's memory.
  keeps_alive_ ? AwaitRequest() : Linger();
}

// Closing a socket that has unread input resets it, and the client would lose the response.
void Connection::Linger() {
  error_code ignored;
  std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
  Enter(Phase::kLingering, is_draining_ ? kDrainIdleTime : kLingerTime);
  input_.clear();
  Receive();
}

void Connection::Close() {
  phase_ = Phase::kClosed;
  waiting_since_ = Clock::time_point::max();
  error_code ignored;
  std::ignore = socket_.close(ignored);
  timer_.cancel();
  reader_.reset();
  Withdraw(/*is_gone=*/true);
}

}  // namespace caffe2_lite::server
