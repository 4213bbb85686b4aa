#include "cli/control/rendezvous.h"

#include <cstdio>
#include <fstream>
#include <functional>
#include <list>
#include <set>

#include "base/status.h"
#include "base/text.h"
#include "cli/host/console.h"
#include "cli/host/tcp.h"

namespace nccl_ucx::cli {
namespace {

constexpr int kDefaultPort = 18517;
constexpr size_t kMaxStrangers = 64;

struct Guest {
  std::unique_ptr<Channel> channel;
  Hello hello;
};

std::optional<Hello> receiveHello(Channel& channel) {
  const auto message = channel.receive();
  if (!message) return std::nullopt;
  if (const auto* hello = std::get_if<Hello>(&message->body)) return *hello;
  throw std::runtime_error("it did not introduce itself");
}

// Why two sides cannot work together; empty if they can.
std::string mismatch(const Hello& own, const Hello& other) {
  if (other.protocol != own.protocol) return "it runs another version of nccl-ucx";
  if (other.job != own.job) return "it belongs to another job";
  if (other.candidates != own.candidates)
    return "only one side has --against; give it on both, since each loads its own plugins";
  return "";
}

// A listener that silent or babbling strangers cannot hold up.
class Door {
 public:
  Door(Endpoint& endpoint, const NodeSetup& setup, size_t expected)
      : listener_(listenAt(endpoint)),
        own_(describeNode(setup)),
        timeout_(setup.timeout),
        room_(expected + kMaxStrangers) {}

  std::optional<Guest> admit(Clock::time_point deadline) {
    for (; Clock::now() < deadline; await(deadline)) {
      if (FileDescriptor socket = acceptFrom(listener_)) {
        if (waiting_.size() == room_) waiting_.pop_front();
        waiting_.push_back(std::make_unique<Channel>(std::move(socket), timeout_));
      }
      std::optional<Guest> guest;
      std::erase_if(waiting_, [&](auto& channel) { return !guest && settle(channel, guest); });
      if (guest) return guest;
    }
    return std::nullopt;
  }

 private:
  void await(Clock::time_point deadline) const {
    std::vector<int> descriptors{listener_.get()};
    for (const auto& channel : waiting_) descriptors.push_back(channel->descriptor());
    awaitInput(descriptors, deadline);
  }

  // True once the caller has been let in or turned away.
  bool settle(std::unique_ptr<Channel>& channel, std::optional<Guest>& guest) const {
    try {
      const auto hello = receiveHello(*channel);
      if (!hello) return false;
      channel->send({0, own_});
      const std::string problem = mismatch(own_, *hello);
      if (problem.empty()) {
        guest = Guest{std::move(channel), *hello};
      } else {
        console::note("turned " + hello->host + " away: " + problem);
      }
    } catch (const std::runtime_error&) {
      // A port scanner, most likely.
    }
    return true;
  }

  FileDescriptor listener_;
  Hello own_;
  std::chrono::seconds timeout_;
  size_t room_;
  std::list<std::unique_ptr<Channel>> waiting_;
};

// The other side may start later, so a refusal is tried again until the timeout.
Guest dial(const std::function<Endpoint()>& find, const NodeSetup& setup) {
  const auto deadline = Clock::now() + setup.timeout;
  Endpoint endpoint;
  std::unique_ptr<Channel> channel;
  for (int attempt = 1; !channel; ++attempt) {
    try {
      endpoint = find();
      channel = std::make_unique<Channel>(connectTo(endpoint, deadline), setup.timeout);
    } catch (const Error& error) {
      if (Clock::now() >= deadline) throw;
      if (attempt == 20 && setup.job.empty())
        console::note(formatted("%s; trying for %ld s", error.what(), setup.timeout.count()));
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }

  const Hello own = describeNode(setup);
  channel->send({0, own});
  try {
    for (const auto limit = Clock::now() + setup.timeout; Clock::now() < limit;
         awaitInput({channel->descriptor()}, limit)) {
      const auto hello = receiveHello(*channel);
      if (!hello) continue;
      const std::string problem = mismatch(own, *hello);
      if (!problem.empty()) throw std::runtime_error(problem);
      return {std::move(channel), *hello};
    }
    throw std::runtime_error(formatted("it was silent for %ld s", setup.timeout.count()));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error("cannot work with " + endpoint.text() + ": " + error.what());
  }
}

Endpoint parseRemote(const std::string& text, const char* flag, int defaultPort) {
  Endpoint endpoint = parseEndpoint(text, defaultPort);
  if (endpoint.host.empty() || endpoint.port == 0)
    throw UsageError(formatted("%s takes HOST or HOST:PORT", flag));
  return endpoint;
}

// Where rank 0 listens, if every rank can work that out. Jobs that share a node get different ports, all
// below the kernel's ephemeral ones.
std::optional<Endpoint> agreedEndpoint(const Options& options, const Launch& launch) {
  unsigned hash = 0;
  for (const unsigned char c : launch.job) hash = hash * 31 + c;
  const int port = 20000 + static_cast<int>(hash % 10000);
  if (options.rendezvous) return parseRemote(*options.rendezvous, "--rendezvous", port);
  if (launch.firstHost.empty()) return std::nullopt;
  return Endpoint{launch.firstHost, port};
}

// Otherwise rank 0 leaves word in the current folder, which mpirun makes the same for all ranks.
std::string noticePath(const Launch& launch) {
  return ".nccl-ucx-" + launch.job;
}

Endpoint readNotice(const Launch& launch, const std::string& ownHost) {
  Endpoint endpoint;
  std::ifstream file(noticePath(launch));
  if (!(file >> endpoint.host >> endpoint.port)) {
    throw Error(Status::Remote, "rank 0 left no " + noticePath(launch) +
                                    " here; start in a folder that all nodes share, or give --rendezvous");
  }
  if (endpoint.host == ownHost) endpoint.host = "localhost";
  return endpoint;
}

}  // namespace

Goodbye serveListener(const Options& options, const NodeSetup& setup) {
  Endpoint endpoint = parseEndpoint(options.listen.value_or(""), kDefaultPort);
  std::optional<Guest> guest;
  {
    Door door(endpoint, setup, 1);
    const Endpoint advertised{endpoint.host.empty() ? describeNode(setup).host : endpoint.host,
                              endpoint.port};
    console::note("listening; on the other machine, run: nccl-ucx bench --connect " + advertised.text());
    while (!guest) guest = door.admit(Clock::now() + std::chrono::hours(1));
  }
  console::note("serving " + guest->hello.host + ", which chooses the work and prints the results");
  return serveNode(*guest->channel, setup);
}

void joinListener(const Options& options, const NodeSetup& setup, std::deque<Node>& nodes) {
  Guest guest =
      dial([&] { return parseRemote(options.connect.value_or(""), "--connect", kDefaultPort); }, setup);
  nodes.emplace_back(std::move(guest.channel), guest.hello, setup.timeout);
}

void gatherRanks(const Options& options, const NodeSetup& setup, std::deque<Node>& nodes) {
  const Launch& launch = options.launch.value();
  const auto agreed = agreedEndpoint(options, launch);
  // Not the host's own name, which may stand for a loopback address here.
  Endpoint endpoint{"", agreed ? agreed->port : 0};
  Door door(endpoint, setup, launch.size);
  const std::string notice = noticePath(launch);
  if (!agreed && !(std::ofstream(notice) << nodes[0].hello().host << ' ' << endpoint.port << '\n'
                                         << std::flush)) {
    throw std::runtime_error(
        "cannot write " + notice +
        " for the other ranks; start in a folder that all nodes share, or give --rendezvous");
  }

  std::set<int> present{0};
  while (std::ssize(present) < launch.size) {
    auto guest = door.admit(Clock::now() + setup.timeout);
    if (!guest) break;
    const int rank = guest->hello.rank;
    if (rank < 0 || rank >= launch.size || !present.insert(rank).second) continue;
    nodes.emplace_back(std::move(guest->channel), guest->hello, setup.timeout);
  }
  if (!agreed) std::remove(notice.c_str());

  std::string missing;
  for (int rank = 0; rank < launch.size && missing.size() < 200; ++rank) {
    if (!present.contains(rank)) missing += formatted(" %d", rank);
  }
  if (missing.empty()) return;
  console::fail(formatted("%ld of %d ranks did not reach rank 0 on port %d within %ld s:%s",
                          launch.size - std::ssize(present), launch.size, endpoint.port,
                          setup.timeout.count(), missing.c_str()));
}

void serveRank(const Options& options, const NodeSetup& setup) {
  const Launch& launch = options.launch.value();
  const auto agreed = agreedEndpoint(options, launch);
  const Guest leader =
      dial([&] { return agreed ? *agreed : readNotice(launch, describeNode(setup).host); }, setup);
  // Rank 0 alone gives the verdict: a launcher ends the job, results and all, when any rank fails.
  serveNode(*leader.channel, setup);
}

}  // namespace nccl_ucx::cli
