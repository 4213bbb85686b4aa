#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/bytes.h"
#include "base/status.h"
#include "oob/frames.h"
#include "proto/path/memory.h"
#include "proto/path/records.h"
#include "telemetry/kernel_counts.h"

// What the protocols need of a network. UCT provides it, and so does the tests' simulation.
namespace nccl_ucx::proto {

class Coder;
struct Pieces;

// Bytes that go to the network from where they lie.
struct Payload {
  Bytes bytes;
  void* key = nullptr;  // their registration, where the port needs one
};

inline constexpr size_t kMaxPutParts = 4;
// On RC and DC a longer packet has no completion.
inline constexpr size_t kLargestTracked = 72;

// One end of a reliable, ordered stream of packets and puts. Only `connect` may wait.
class Endpoint {
 public:
  // Called from within progress. Neither may use or close an endpoint.
  class Observer {
   public:
    // `completed` has grown, or a blocked TCP endpoint has room again.
    virtual void onProgress() = 0;
    // Status::System if the fault is this host's.
    virtual void onError(Status status, const char* what) = 0;

   protected:
    ~Observer() = default;
  };

  // Both throw if they fail.
  virtual std::string address() const = 0;
  virtual void connect(const std::string& address) = 0;
  // It does on RoCE, for a second, if the next hop does not answer ARP.
  virtual bool connectWouldWait(const std::string& /*address*/) const { return false; }

  // On TCP, true means that the next `send` will be taken.
  virtual bool isWritable() = 0;
  // Each returns false if there is no room now, or after an error.
  // Sends both as one packet. If a helper thread serves the endpoint, the head must be no longer than a
  // PacketHead, and the body must stay until it has arrived.
  virtual bool send(Bytes head, Bytes body, uint64_t mark) = 0;
  // Writes the parts one behind the other; only TCP takes several. They must stay until a later packet has
  // completed.
  virtual bool put(std::span<const Payload> parts, uint64_t address, uint64_t remoteKey) = 0;
  // RC and DC: a put, unless it is empty, and then a packet. Returns how many of the two steps are done.
  virtual int putAndSend(const Payload& payload, uint64_t address, uint64_t remoteKey,
                         const PacketHead& packet, uint64_t mark) {
    return putAndSendOn(*this, payload, address, remoteKey, packet, mark);
  }
  // RC and DC: puts a copy of at most oob::kSmallestSegment bytes.
  virtual bool putCopy(Bytes /*bytes*/, uint64_t /*address*/, uint64_t /*remoteKey*/) { return false; }
  // TCP and UD: a put in packets. It may take only some, and then leaves the rest in `pieces`. They must stay
  // until they have arrived.
  virtual bool putPieces(Pieces& pieces, Coder& coder);

  // Has TCP send its own acknowledgement now, so that the next read need not.
  virtual void acknowledgeSegments() {}

  // The mark of the last packet that would arrive, with all before it, even if this process now exited.
  uint64_t completed() const { return completed_; }
  // What TCP has taken from the network, in order; 0 if the kernel will not say.
  virtual uint64_t bytesReceived() const { return 0; }
  // What TCP has sent since the last call. It asks the kernel.
  virtual telemetry::TcpCounts takeCounts() { return {}; }

  // Cancels what is under way, and frees this. No put of the peer's lands afterwards, except on DC.
  virtual void close() noexcept = 0;

 protected:
  ~Endpoint() = default;

  // A final class has both calls inlined.
  static int putAndSendOn(auto& self, const Payload& payload, uint64_t address, uint64_t remoteKey,
                          const PacketHead& packet, uint64_t mark) {
    if (!payload.bytes.empty() && !self.put({&payload, 1}, address, remoteKey)) return 0;
    return 1 + self.send(bytesOf(packet), {}, mark);
  }

  uint64_t completed_ = 0;
};

struct EndpointCloser {
  void operator()(Endpoint* endpoint) const { endpoint->close(); }
};
using EndpointHandle = std::unique_ptr<Endpoint, EndpointCloser>;

class Transport {
 public:
  // Is not told by which endpoint a packet came.
  class PacketHandler {
   public:
    virtual void onPacket(Bytes packet) noexcept = 0;

   protected:
    ~PacketHandler() = default;
  };

  // Both throw if they fail. The memory stays pinned for as long as the result lives.
  virtual EndpointHandle openEndpoint(const oob::PathName& path, Endpoint::Observer& observer) = 0;
  virtual std::shared_ptr<const Keys> pin(int port, const MemoryRange& range) = 0;
  // How many helper threads the port may have, where the user has left that open.
  virtual uint8_t spareHelpers(int port) const = 0;
  // Whether the kernel sees a link on this port of ours.
  virtual bool hasCarrier(int port) const = 0;

 protected:
  ~Transport() = default;
};

}  // namespace nccl_ucx::proto
