// One client's socket: reads a request, waits for its response, writes that, and begins again.
#pragma once

// clang-format off
#include <utility>  // Asio 1.74 forgets it.
// clang-format on

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "predictor/server/http/listener.h"
#include "predictor/server/http/request_reader.h"
#include "predictor/server/http/turnstile.h"

namespace caffe2_lite::server {

namespace asio = boost::asio;

using Strand = asio::strand<asio::io_context::executor_type>;
using Socket = asio::basic_stream_socket<asio::ip::tcp, Strand>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Strand>;

class Connection;

// What the connections of a Listener share.
struct Site {
  HttpSettings settings;
  MemoryPool& pool;
  Listener::Handler handler = {};
  Turnstile decoders = {};  // Large bodies take turns, so that they cannot occupy every thread.

  std::mutex mutex = {};
  std::list<std::weak_ptr<Connection>> connections = {};
};

// Its private members are used only on its socket's strand. Whatever is pending on it keeps it alive.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, Site& site);
  ~Connection();

  // These may be called from any thread.
  void Start();
  void Drain();  // Closes it after the request that has begun, if one has.
  void Abort();  // Closes it now.
  // Since when it has been waiting for its client. The end of time while the client waits for the server.
  Clock::time_point waiting_since() const { return waiting_since_; }

 private:
  enum class Phase : uint8_t { kIdle, kReading, kWorking, kWriting, kLingering, kClosed };

  void Enter(Phase phase, Clock::duration allowed);
  void SetDeadline(Clock::time_point deadline);
  void NoteProgress(size_t bytes);
  void OnTimer();

  void AwaitRequest();
  void Receive();
  void Parse();
  void AwaitDecoder();
  void Handle();
  void WatchWork();
  bool HasClientGone();
  void Withdraw(bool is_gone);
  void Refuse(Response response);
  void Respond(Response response);
  void Send();
  void Linger();
  void Close();

  Site& site_;
  std::optional<std::list<std::weak_ptr<Connection>>::iterator> listing_;
  Socket socket_;
  Phase phase_ = Phase::kIdle;
  bool is_draining_ = false;
  std::atomic<Clock::time_point> waiting_since_ = Clock::now();

  // Setting a timer is a system call, so it is set only if it would fire too late, and checks the deadline when it
  // does.
  Timer timer_;
  Clock::time_point deadline_;
  Clock::time_point timer_expiry_ = Clock::time_point::max();

  std::string input_;  // Received, and not yet used by the reader.
  size_t read_size_ = 0;
  std::optional<RequestReader> reader_;
  bool has_sent_continue_ = false;
  bool keeps_alive_ = false;
  bool is_head_ = false;

  Pending pending_;
  std::string header_;
  Response response_;
  size_t sent_ = 0;  // Of the header and the body together.
};

}  // namespace caffe2_lite::server
