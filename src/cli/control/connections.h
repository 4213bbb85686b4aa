#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "cli/control/protocol.h"
#include "cli/host/buffer.h"
#include "cli/host/plugin.h"

namespace nccl_ucx::cli {

// An initialised plugin inside an agent.
struct Network {
  const Plugin* plugin = nullptr;
  std::unique_ptr<Gpu> gpu;    // null for host memory
  bool exactReceives = false;  // bare sockets send no sizes
  Contents contents;
  std::optional<Buffer> sharedSendBuffer;
  std::optional<Buffer> sharedReceiveBuffer;
  // Set by any step forward. The coordinator gives up on an agent that leaves it unset.
  std::atomic<bool> progressed = false;
};

[[noreturn]] void throwFailedCall(const char* entry, ncclResult_t result);

inline void require(const char* entry, ncclResult_t result) {
  if (result != ncclSuccess) throwFailedCall(entry, result);
}

// One end of a connection, with its registered buffer.
struct Connection {
  void* comm = nullptr;
  Buffer buffer;
  size_t bufferBytes = 0;
  void* mhandle = nullptr;
};

// Connections that are opened and closed together. After a failure the agent exits, and nothing is closed.
class Connections {
 public:
  Connections(Network& network, void* context, const Listen& listen);

  void* context() const { return context_; }
  const std::vector<Handle>& handles() const { return handles_; }
  // Returns the seconds that listening, connecting and accepting took.
  double connect(Connect request);
  void close();

  std::vector<Connection> senders;
  std::vector<Connection> receivers;

 private:
  Network& network_;
  void* context_;
  std::vector<void*> listeners_;
  std::vector<Handle> handles_;
  double listenSeconds_ = 0;
};

void closeConnection(Network& network, const Connection& end, bool sends);

// The number at the start of a message that has just arrived at the start of the buffer.
uint64_t readNumber(const Network& network, const Connection& receiver);

// The number of wrong bytes in a message that has just arrived. A missing or surplus byte is a wrong one.
uint64_t countWrong(const Network& network, const Connection& receiver, size_t offset, size_t size,
                    int arrivedSize, uint64_t seed);

}  // namespace nccl_ucx::cli
