#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "base/bytes.h"
#include "base/status.h"
#include "oob/frames.h"

// What the protocol in ucx/p2p needs of a network. UCT provides it, and so does the tests' simulation.
namespace nccl_ucx::ucx {

// Bytes that go to the network from where they lie.
struct Payload {
  Bytes bytes;
  void* key = nullptr;  // their registration, where the port needs one
};

inline constexpr size_t kMaxPutParts = 4;

// About what one thread moves over TCP.
inline constexpr uint64_t kTcpBytesPerMicrosecond = 3000;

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

  // On TCP, true means that the next call below will be taken.
  virtual bool isWritable() = 0;
  // Each returns false if there is no room now, or after an error.
  virtual bool send(Bytes packet) = 0;
  // Sends `head` and `payload` as one packet, which `completed` will count. On RDMA the head holds two
  // records at most. The payload must stay until then, except on the first TCP path of a flow, whose kernel
  // copies it at once.
  virtual bool sendTracked(Bytes head, Payload payload) = 0;
  // Writes the parts one behind the other; only TCP takes several. They must stay until a later tracked
  // packet has completed.
  virtual bool put(std::span<const Payload> parts, uint64_t address, uint64_t remoteKey) = 0;

  // How many tracked packets would arrive, with all before them, even if this process now exited.
  uint32_t completed() const { return completed_; }

  // Cancels what is under way, and frees this. No put of the peer's lands afterwards, except on DC.
  virtual void close() noexcept = 0;

 protected:
  ~Endpoint() = default;

  uint32_t completed_ = 0;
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

  // Throws if it fails.
  virtual EndpointHandle openEndpoint(const oob::PathName& path, std::chrono::microseconds roundTrip,
                                      Endpoint::Observer& observer) = 0;
  // Whether the kernel sees a link on this port of ours.
  virtual bool hasCarrier(int port) const = 0;

 protected:
  ~Transport() = default;
};

}  // namespace nccl_ucx::ucx
