#pragma once

#include <functional>
#include <memory>

#include "cli/control/protocol.h"
#include "cli/host/launcher.h"

// How processes on different machines find each other. The one that connects sends its Hello and its
// secret, the other answers with its own Hello or a Failure, and the channel is then the caller's.
namespace nccl_ucx::cli {

// A process of nccl-ucx on another machine, or another rank.
struct Peer {
  std::unique_ptr<Channel> channel;
  Hello hello;
};

// This machine's introduction.
Hello describeHost();

// --listen: waits for one peer, however long. `address` is [[HOST:]PORT].
Peer acceptPeer(const std::string& address, const Hello& own, const std::string& secret,
                std::chrono::seconds timeout);
// --connect: tries HOST[:PORT] until the timeout.
Peer connectToPeer(const std::string& address, const Hello& own, const std::string& secret,
                   std::chrono::seconds timeout);

// Under a launcher, every other rank connects to rank 0. They need the same `launch.job` and `address`.
struct Rendezvous {
  Launch launch;
  std::optional<std::string> address;  // --rendezvous HOST[:PORT]; without it, the ranks work one out
  std::string secret;
  std::chrono::seconds timeout{};
  Hello own = describeHost();  // its job and rank are taken from `launch`
};

// On rank 0: calls `add` for each rank as it arrives, until all have or none has for the timeout. Returns a
// message that names the missing ranks, or an empty string.
std::string acceptRanks(const Rendezvous& rendezvous, const std::function<void(Peer)>& add);
// On the other ranks. Throws if rank 0 cannot be reached within the timeout.
Peer connectToRankZero(const Rendezvous& rendezvous);

}  // namespace nccl_ucx::cli
