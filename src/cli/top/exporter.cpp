#include "cli/top/exporter.h"

#include <httplib.h>

#include <csignal>
#include <future>
#include <mutex>

#include "base/status.h"
#include "cli/host/console.h"

namespace nccl_ucx::cli::top {
namespace {

class Exporter {
 public:
  // Port 0 asks for a free one, and is replaced by it.
  explicit Exporter(Endpoint& endpoint) {
    // Ahead of routing, so that no request's body is ever read.
    server_.set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      answer(request, response);
      return httplib::Server::HandlerResponse::Handled;
    });
    server_.set_keep_alive_max_count(1);  // an idle connection would hold a thread
    // The library's SO_REUSEPORT would let a second exporter take half of the scrapes.
    server_.set_socket_options([](int socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    const std::string address = numericAddressOf(endpoint.host);
    const int port = endpoint.port == 0                             ? server_.bind_to_any_port(address)
                     : server_.bind_to_port(address, endpoint.port) ? endpoint.port
                                                                    : -1;
    if (const int error = errno; port < 0) throw systemError("cannot listen on " + endpoint.text(), error);
    endpoint.port = port;
  }
  Exporter(const Exporter&) = delete;
  Exporter& operator=(const Exporter&) = delete;

  // A server that has not yet started ignores `stop`.
  ~Exporter() {
    while (serving_.valid() && !hasEnded(std::chrono::milliseconds(10))) server_.stop();
  }

  // Scrapes that come before the first page wait in the socket's queue.
  void publish(std::string page) {
    const std::lock_guard lock(mutex_);
    page_ = std::move(page);
    if (!serving_.valid()) serving_ = std::async(std::launch::async, [this] { server_.listen_after_bind(); });
    if (hasEnded({})) throw std::runtime_error("the HTTP server can no longer accept connections");
  }

 private:
  bool hasEnded(std::chrono::milliseconds wait) const {
    return serving_.wait_for(wait) == std::future_status::ready;
  }

  void answer(const httplib::Request& request, httplib::Response& response) {
    if (request.path != "/metrics" || (request.method != "GET" && request.method != "HEAD")) {
      response.status = 404;
      return response.set_content("nccl-ucx serves only GET /metrics\n", "text/plain");
    }
    const std::lock_guard lock(mutex_);
    response.set_content(page_, "text/plain; version=0.0.4; charset=utf-8");
  }

  httplib::Server server_;
  std::mutex mutex_;
  std::string page_;
  std::future<void> serving_;
};

}  // namespace

void serveMetrics(const Endpoint& wanted, std::chrono::seconds interval,
                  const std::function<std::string()>& makePage) {
  // Blocked before any thread starts. As a container's first process we would otherwise ignore them.
  sigset_t endings;
  sigemptyset(&endings);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&endings, signal);
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);

  Endpoint endpoint = wanted;
  Exporter exporter(endpoint);
  console::note("serving http://" + endpoint.text() + "/metrics");
  const timespec wait{interval.count(), 0};
  while (sigtimedwait(&endings, nullptr, &wait) < 0) exporter.publish(makePage());
}

}  // namespace nccl_ucx::cli::top
