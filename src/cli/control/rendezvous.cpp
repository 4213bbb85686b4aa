#include "cli/control/rendezvous.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <list>
#include <set>
#include <thread>

#include "base/status.h"
#include "base/text.h"
#include "cli/control/secret.h"
#include "cli/host/console.h"
#include "cli/host/errors.h"
#include "cli/host/progress.h"
#include "cli/host/tcp.h"

namespace nccl_ucx::cli {
namespace {

constexpr size_t kMaxUnidentified = 64;

std::optional<Hello> receiveHello(Channel& channel) {
  const auto message = receiveMessage(channel);
  if (!message) return std::nullopt;
  if (const auto* hello = std::get_if<Hello>(&message->body)) return *hello;
  if (const auto* refusal = std::get_if<Failure>(&message->body)) throw std::runtime_error(refusal->cause);
  throw std::runtime_error("it did not introduce itself");
}

// Why two sides cannot work together; empty if they can.
std::string mismatch(const Hello& own, const Hello& other) {
  if (other.protocol != own.protocol) return "it runs another version of nccl-ucx";
  if (other.job != own.job) return "it belongs to another job, or has another --size";
  if ((other.candidates == 0) != (own.candidates == 0)) return "it runs another subcommand";
  if (other.candidates != own.candidates)
    return "only one side has --against; give it on both, since each loads its own plugins";
  return "";
}

// A listener that is not held up by connections which send nothing, or nonsense.
class Listener {
 public:
  Listener(Endpoint& endpoint, Hello own, std::string secret, std::chrono::seconds timeout, size_t expected)
      : socket_(listenAt(endpoint)),
        own_(std::move(own)),
        secret_(std::move(secret)),
        timeout_(timeout),
        maxWaiting_(expected + kMaxUnidentified) {}

  std::optional<Peer> accept(Clock::time_point deadline) {
    for (; Clock::now() < deadline; await(deadline)) {
      if (FileDescriptor socket = acceptFrom(socket_)) {
        if (waiting_.size() == maxWaiting_) waiting_.pop_front();
        waiting_.push_back({std::make_unique<Channel>(std::move(socket), timeout_), {}});
      }
      std::optional<Peer> peer;
      std::erase_if(waiting_, [&](Caller& caller) { return !peer && handshake(caller, peer); });
      if (peer) return peer;
    }
    return std::nullopt;
  }

 private:
  struct Caller {
    std::unique_ptr<Channel> channel;
    std::optional<Hello> hello;
  };

  void await(Clock::time_point deadline) const {
    std::vector<int> descriptors{socket_.get()};
    for (const Caller& caller : waiting_) descriptors.push_back(caller.channel->descriptor());
    awaitInput(descriptors, deadline);
  }

  // True once the connection has been accepted or refused.
  bool handshake(Caller& caller, std::optional<Peer>& peer) const {
    auto& [channel, hello] = caller;
    try {
      if (!hello) hello = receiveHello(*channel);
      if (!hello) return false;
      std::string problem;
      // What follows the Hello depends on the version.
      if (hello->protocol == own_.protocol) {
        const std::optional<Json> shown = channel->receive();
        if (!shown) return false;
        problem = checkSecret(secret_, *shown);
        sendMessage(*channel, {0, problem.empty() ? Body(own_) : Body(Failure{problem})});
      } else {
        sendMessage(*channel, {0, Hello{}});
      }
      if (problem.empty()) problem = mismatch(own_, *hello);
      if (problem.empty()) {
        peer = Peer{std::move(channel), *hello};
      } else {
        console::note("turned " + hello->host + " away: " + problem);
      }
    } catch (const std::runtime_error&) {
      // A port scanner, most likely.
    }
    return true;
  }

  FileDescriptor socket_;
  Hello own_;
  std::string secret_;
  std::chrono::seconds timeout_;
  size_t maxWaiting_;
  std::list<Caller> waiting_;
};

// The other side may start later, so a refusal is tried again until the timeout. So is an unknown name for
// rank 0, since a pod gets its name only once it runs.
Peer dial(const std::function<Endpoint()>& find, const Hello& own, const std::string& secret,
          std::chrono::seconds timeout) {
  const auto deadline = Clock::now() + timeout;
  Endpoint endpoint;
  std::unique_ptr<Channel> channel;
  for (int attempt = 1; !channel; ++attempt) {
    try {
      endpoint = find();
      channel = std::make_unique<Channel>(connectTo(endpoint, deadline), timeout);
    } catch (const UnknownHost&) {
      if (Clock::now() >= deadline || own.job.empty()) throw;
      std::this_thread::sleep_for(std::chrono::seconds(1));
    } catch (const Error& error) {
      if (Clock::now() >= deadline) throw;
      if (attempt == 20 && own.job.empty())
        console::note(formatted("%s; trying for %ld s", error.what(), timeout.count()));
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }

  sendMessage(*channel, {0, own});
  channel->send(packSecret(secret));
  try {
    for (const auto limit = Clock::now() + timeout; Clock::now() < limit;
         awaitInput({channel->descriptor()}, limit)) {
      const auto hello = receiveHello(*channel);
      if (!hello) continue;
      const std::string problem = mismatch(own, *hello);
      if (!problem.empty()) throw std::runtime_error(problem);
      return {std::move(channel), *hello};
    }
    throw std::runtime_error(formatted("it was silent for %ld s", timeout.count()));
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

// Where rank 0 listens, if every rank can work that out.
std::optional<Endpoint> agreedEndpoint(const Rendezvous& rendezvous) {
  const Launch& launch = rendezvous.launch;
  if (rendezvous.address) {
    Endpoint given = parseRemote(*rendezvous.address, "--rendezvous", launch.port);
    if (given.port != launch.masterPort) return given;
    throw UsageError(
        formatted("--rendezvous names port %d, which is MASTER_PORT and belongs to PyTorch; "
                  "give another port, or none",
                  given.port));
  }
  if (launch.firstHost.empty()) return std::nullopt;
  return Endpoint{launch.firstHost, launch.port};
}

// Otherwise rank 0 writes its address to a file in the current folder, which mpirun makes the same for all
// ranks.
std::string addressFile(const Launch& launch) {
  return ".nccl-ucx-" + launch.job;
}

Endpoint readAddressFile(const Launch& launch, const std::string& ownHost) {
  Endpoint endpoint;
  std::ifstream file(addressFile(launch));
  if (!(file >> endpoint.host >> endpoint.port)) {
    throw Error(Status::Remote, "rank 0 left no " + addressFile(launch) +
                                    " here; start in a folder that all nodes share, or give --rendezvous");
  }
  if (endpoint.host == ownHost) endpoint.host = "localhost";
  return endpoint;
}

// " 2 5", as far as it fits in a message.
std::string absentRanks(const std::set<int>& present, int size) {
  std::string ranks;
  for (int rank = 0; rank < size && ranks.size() < 200; ++rank) {
    if (!present.contains(rank)) ranks += formatted(" %d", rank);
  }
  return ranks;
}

Hello helloOfRank(const Rendezvous& rendezvous) {
  Hello hello = rendezvous.own;
  hello.job = rendezvous.launch.job;
  hello.rank = rendezvous.launch.rank;
  return hello;
}

}  // namespace

Hello describeHost() {
  utsname system{};
  uname(&system);
  std::error_code ignored;
  Hello hello;
  hello.host = system.nodename;
  hello.network = std::filesystem::read_symlink("/proc/self/ns/net", ignored);
  hello.kernel = system.release;
  hello.memoryBytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return hello;
}

Peer acceptPeer(const std::string& address, const Hello& own, const std::string& secret,
                std::chrono::seconds timeout) {
  Endpoint endpoint = parseEndpoint(address, kDefaultPort);
  Listener listener(endpoint, own, secret, timeout, 1);
  const Endpoint advertised{endpoint.host.empty() ? own.host : endpoint.host, endpoint.port};
  console::note("listening; on the other machine, run: nccl-ucx bench --connect " + advertised.text() +
                (secret.empty() ? "" : " --secret-file FILE"));
  if (secret.empty()) console::note("anyone who can reach this port can start the run; see --secret-file");
  while (true) {
    if (auto peer = listener.accept(Clock::now() + std::chrono::hours(1))) return std::move(*peer);
  }
}

Peer connectToPeer(const std::string& address, const Hello& own, const std::string& secret,
                   std::chrono::seconds timeout) {
  const Step step("connecting to " + address);
  return dial([&] { return parseRemote(address, "--connect", kDefaultPort); }, own, secret, timeout);
}

std::string acceptRanks(const Rendezvous& rendezvous, const std::function<void(Peer)>& add) {
  const Launch& launch = rendezvous.launch;
  const auto agreed = agreedEndpoint(rendezvous);
  // Not the host's own name, which may stand for a loopback address here.
  Endpoint endpoint{"", agreed ? agreed->port : 0};
  Listener listener(endpoint, helloOfRank(rendezvous), rendezvous.secret, rendezvous.timeout, launch.size);
  const std::string file = addressFile(launch);
  if (!agreed && !(std::ofstream(file) << rendezvous.own.host << ' ' << endpoint.port << '\n'
                                       << std::flush)) {
    throw std::runtime_error(
        "cannot write " + file +
        " for the other ranks; start in a folder that all nodes share, or give --rendezvous");
  }

  std::set<int> present{0};
  Step step("");
  while (std::ssize(present) < launch.size) {
    step.update(formatted("%zu of %d ranks have connected; waiting for%s", present.size(), launch.size,
                          absentRanks(present, launch.size).c_str()));
    auto peer = listener.accept(Clock::now() + rendezvous.timeout);
    if (!peer) break;
    const int rank = peer->hello.rank;
    if (rank >= 0 && rank < launch.size && present.insert(rank).second) {
      add(std::move(*peer));
    } else {
      console::warn(formatted("turned %s away: rank %d is already taken", peer->hello.host.c_str(), rank));
    }
  }
  if (!agreed) std::remove(file.c_str());

  if (std::ssize(present) == launch.size) return "";
  return formatted("%ld of %d ranks did not reach rank 0 on port %d within %ld s:%s",
                   launch.size - std::ssize(present), launch.size, endpoint.port, rendezvous.timeout.count(),
                   absentRanks(present, launch.size).c_str());
}

Peer connectToRankZero(const Rendezvous& rendezvous) {
  const auto agreed = agreedEndpoint(rendezvous);
  const auto find = [&] {
    return agreed ? *agreed : readAddressFile(rendezvous.launch, rendezvous.own.host);
  };
  return dial(find, helloOfRank(rendezvous), rendezvous.secret, rendezvous.timeout);
}

}  // namespace nccl_ucx::cli
