#pragma once

#include <optional>
#include <unordered_map>

#include "base/clock.h"
#include "base/wakeup.h"
#include "proto/path/transport.h"
#include "ucx/core/admission.h"

namespace nccl_ucx::ucx {

using proto::Endpoint;
using proto::EndpointHandle;
using proto::Payload;
using PacketHandler = proto::Transport::PacketHandler;

inline constexpr uint8_t kActiveMessageId = 0;
inline constexpr uint8_t kIgnoredMessageId = 1;

// UCT's interface: one worker's queues on one port.
class Interface {
 public:
  class ErrorHandler {
   public:
    virtual void onError(ucs_status_t status) = 0;

   protected:
    ~ErrorHandler() = default;
  };

  // `wakeup` is signalled for the events of a transport that has no descriptor.
  Interface(Domain& domain, uct_worker_h worker, const Tuning& tuning, PacketHandler& packets,
            const Wakeup& wakeup);
  Interface(const Interface&) = delete;
  Interface& operator=(const Interface&) = delete;

  Domain& domain() const { return domain_; }
  const Device& device() const { return domain_.device(); }
  const uct_iface_attr_t& attributes() const { return attributes_; }
  Gate& gate() { return *gate_; }
  // As the peer is told of it, but for the fields that the interface does not know.
  oob::PortInfo describe() const;

  // All four throw if they fail. On DC, `createEndpoint` gives null, and `connect` makes the endpoint.
  uct_ep_h createEndpoint(unsigned pathIndex, ErrorHandler& handler);
  std::string addressOf(uct_ep_h endpoint) const;
  void connect(uct_ep_h& endpoint, const std::string& address, unsigned pathIndex, ErrorHandler& handler);
  void destroyEndpoint(uct_ep_h endpoint);
  bool connectWouldWait(const std::string& address);

  // -1 if the transport has none.
  int descriptor() const { return descriptor_; }
  // Asks for an event. False if there is work to do first.
  bool arm();

 private:
  static ucs_status_t onPacket(void* handler, void* data, size_t size, unsigned flags);
  static ucs_status_t onError(void* self, uct_ep_h endpoint, ucs_status_t status);

  void openOnFreePort(uct_worker_h worker, const uct_iface_params_t& params, const Tuning& tuning);
  ucs_status_t open(uct_worker_h worker, const uct_iface_params_t& params, const Tuning& tuning);
  bool connectsToInterface() const { return (attributes_.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_EP) == 0; }
  uct_ep_h create(uct_ep_params_t& params, unsigned pathIndex, ErrorHandler& handler);

  Domain& domain_;
  const size_t tcpReceiveSegment_;
  const oob::Address address_;
  std::unordered_map<uct_ep_h, ErrorHandler*> handlers_;
  Owned<uct_iface, uct_iface_close> handle_;
  std::optional<Gate> gate_;  // on TCP
  uct_iface_attr_t attributes_{};
  std::string deviceAddress_;
  Clock::time_point nextWaitForArp_;
  uint16_t tcpPort_ = 0;
  int descriptor_ = -1;
  bool ddp_ = false;
};

// Whose fault an endpoint's error is.
Status blameFor(ucs_status_t status, bool rdma);

}  // namespace nccl_ucx::ucx
