#include "predictor/server/http/listener.h"

#include <sys/resource.h>

// clang-format off
#include "predictor/server/http/connection.h"  // Before the rest of Asio.
// clang-format on

#include <algorithm>
#include <boost/asio/defer.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <csignal>
#include <thread>
#include <vector>

#include "predictor/server/http/log.h"

namespace caffe2_lite::server {
namespace {

using namespace std::chrono_literals;
using asio::ip::tcp;
using boost::system::error_code;

// So many threads neither run posted work nor decode a large body, so health checks and refusals stay quick.
constexpr int kSocketThreads = 2;

// Takes as many file descriptors as the process may have, and leaves some for the models' files.
size_t ConnectionsAllowed() {
  constexpr rlim_t kSpare = 64;
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  const rlimit raised = {files.rlim_max, files.rlim_max};
  const rlim_t most = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? files.rlim_max : files.rlim_cur;
  return most - std::min(kSpare, most / 2);
}

}  // namespace

// The acceptor, the signals and the timer are used only on `strand_`.
class Listener::State {
 public:
  State(const HttpSettings& settings, MemoryPool& pool) try : site_{settings, pool} {
    site_.settings.max_connections = std::min(settings.max_connections, ConnectionsAllowed());
    const auto found = tcp::resolver(context_).resolve(settings.host, settings.port, tcp::resolver::numeric_service);
    // Clients of "localhost" may try only its IPv4 address.
    const auto ipv4 =
        std::find_if(found.begin(), found.end(), [](auto& entry) { return entry.endpoint().address().is_v4(); });
    acceptor_ = Acceptor(strand_, (ipv4 != found.end() ? ipv4 : found.begin())->endpoint());
    acceptor_.non_blocking(true);
    const tcp::endpoint bound = acceptor_.local_endpoint();
    const std::string host = bound.address().to_string();
    address_ = StrCat(bound.address().is_v6() ? '[' + host + ']' : host, ':', bound.port());
  } catch (const boost::system::system_error& error) {
    Fail("cannot listen on port ", settings.port, " of ", Quoted(settings.host), ": ", error.code().message());
  }

  const std::string& address() const { return address_; }

  void Post(std::function<void()> work) { asio::defer(context_, std::move(work)); }

  void Stop() {
    asio::post(strand_, [this] {
      if (acceptor_.is_open()) Drain();
    });
  }

  void Run(int workers, Handler handler, std::function<void()> on_stop) {
    site_.handler = std::move(handler);
    on_stop_ = std::move(on_stop);
    const int decoders = std::max(workers / 2, 1);
    const int count = workers + decoders + kSocketThreads;
    site_.decoders.set_width(decoders);
    AwaitConnections();
    AwaitSignal();
    std::vector<std::jthread> threads;
    try {
      while (std::ssize(threads) < count - 1) threads.emplace_back([this] { Work(); });
    } catch (const std::system_error& error) {
      context_.stop();
      Fail(ErrorCode::kResource, "cannot start ", count, " threads: ", error.what());
    }
    Work();
    signals_.clear();  // A signal that comes now must not change the exit status.
    for (const int number : {SIGTERM, SIGINT}) std::signal(number, SIG_IGN);
  }

 private:
  using Acceptor = asio::basic_socket_acceptor<tcp, Strand>;

  // Only a failed allocation should come this far, and it costs one connection.
  void Work() {
    while (!context_.stopped()) {
      try {
        context_.run();
      } catch (const std::exception& error) {
        Log("A connection failed: ", error.what());
      }
    }
  }

  void AwaitConnections() {
    if (!acceptor_.is_open()) return;
    acceptor_.async_wait(Acceptor::wait_read, [this](const error_code& /*error*/) {
      if (!acceptor_.is_open()) return;
      if (AcceptSome()) return AwaitConnections();
      timer_.expires_after(10ms);  // Until a file descriptor is free.
      timer_.async_wait([this](const error_code& /*error*/) { AwaitConnections(); });
    });
  }

  // Returns false if there was no room for one.
  bool AcceptSome(int most = 16) {
    for (int i = 0; i < most; ++i) {
      error_code error;
      Socket socket = acceptor_.accept(asio::make_strand(context_), error);
      if (error == asio::error::would_block) break;
      const bool is_full = error || CountConnections() >= site_.settings.max_connections;
      if (is_full) EvictOne();
      if (error) return false;
      std::make_shared<Connection>(std::move(socket), site_)->Start();
    }
    return true;
  }

  size_t CountConnections() {
    const std::scoped_lock lock(site_.mutex);
    return site_.connections.size();
  }

  std::vector<std::shared_ptr<Connection>> Connections() {
    std::vector<std::shared_ptr<Connection>> living;
    const std::scoped_lock lock(site_.mutex);
    living.reserve(site_.connections.size());
    for (const std::weak_ptr<Connection>& listed : site_.connections) {
      if (std::shared_ptr<Connection> connection = listed.lock()) living.push_back(std::move(connection));
    }
    return living;
  }

  // The client that has kept the server waiting longest makes room, so idle and slow ones cannot shut others out.
  // Those that wait for the server are bounded by the queues.
  void EvictOne() {
    const std::vector<std::shared_ptr<Connection>> all = Connections();
    const auto oldest = std::ranges::min_element(all, {}, &Connection::waiting_since);
    if (oldest != all.end() && (*oldest)->waiting_since() != Clock::time_point::max()) (*oldest)->Abort();
  }

  void AwaitSignal() {
    signals_.async_wait([this](const error_code& error, int /*signal*/) {
      if (error || has_stopped_) return;
      AwaitSignal();
      acceptor_.is_open() ? Drain() : Abort();
    });
  }

  void Drain() {
    AcceptSome(Acceptor::max_listen_connections);  // Their clients take them for accepted.
    acceptor_.close();
    on_stop_();
    for (const std::shared_ptr<Connection>& connection : Connections()) connection->Drain();
    StopWhenEmpty();
  }

  void Abort() {
    for (const std::shared_ptr<Connection>& connection : Connections()) connection->Abort();
  }

  // The threads return when nothing is pending, and the wait for a second signal is the last.
  void StopWhenEmpty() {
    has_stopped_ = CountConnections() == 0;
    if (has_stopped_) return signals_.cancel();
    drain_timer_.expires_after(5ms);
    drain_timer_.async_wait([this](const error_code& /*error*/) { StopWhenEmpty(); });
  }

  Site site_;
  asio::io_context context_;
  Strand strand_ = asio::make_strand(context_);
  Acceptor acceptor_{strand_};
  Timer timer_{strand_};
  Timer drain_timer_{strand_};
  asio::basic_signal_set<Strand> signals_{strand_, SIGTERM, SIGINT};
  bool has_stopped_ = false;
  std::string address_;
  std::function<void()> on_stop_;
};

Listener::Listener(const HttpSettings& settings, MemoryPool& pool) : state_(std::make_unique<State>(settings, pool)) {}
Listener::~Listener() = default;

std::string Listener::address() const { return state_->address(); }

void Listener::Post(std::function<void()> work) { state_->Post(std::move(work)); }

void Listener::Stop() { state_->Stop(); }

void Listener::Run(int workers, Handler handler, std::function<void()> on_stop) {
  state_->Run(workers, std::move(handler), std::move(on_stop));
}

}  // namespace caffe2_lite::server
