#include "ucx/core/interface.h"

#include <arpa/inet.h>

#include "base/wire.h"
#include "oob/listening.h"
#include "oob/neighbour.h"
#include "ucx/config/library.h"
#include "ucx/core/forced_address.h"

namespace nccl_ucx::ucx {
namespace {

std::string networkOf(const Device& device) {
  if (device.rdma) return device.roce ? "RoCE" : "InfiniBand";
  const oob::Address& address = device.controlAddress;
  return std::string(address.family == AF_INET6 ? "IPv6" : "IPv4") +
         (address.isLoopback() ? " loopback" : "");
}

// In UCT's address of a RoCE port the GID follows a byte of flags. If that changes, the result is no address
// of this host, and is ignored.
oob::Address ipInRoceAddress(const std::string& address) {
  in6_addr gid{};
  if (address.size() < 1 + sizeof gid) return {};
  std::memcpy(&gid, address.data() + 1, sizeof gid);
  const bool isIpv4 = IN6_IS_ADDR_V4MAPPED(&gid);
  oob::Address ip{.family = static_cast<uint16_t>(isIpv4 ? AF_INET : AF_INET6)};
  std::copy(gid.s6_addr + (isIpv4 ? 12 : 0), std::end(gid.s6_addr), ip.ip.begin());
  return ip;
}

}  // namespace

Interface::Interface(Domain& domain, uct_worker_h worker, const Tuning& tuning, PacketHandler& packets,
                     const Wakeup& wakeup)
    : domain_(domain), tcpReceiveSegment_(tuning.receiveSegment), address_(device().presentAddress()) {
  const std::string what = "cannot open a UCX interface on " + device().name;
  uct_iface_params_t params{};
  params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                      UCT_IFACE_PARAM_FIELD_ERR_HANDLER | UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG |
                      UCT_IFACE_PARAM_FIELD_ASYNC_EVENT_CB | UCT_IFACE_PARAM_FIELD_ASYNC_EVENT_ARG;
  params.open_mode = UCT_IFACE_OPEN_MODE_DEVICE;
  params.mode.device = {device().transport.c_str(), device().name.c_str()};
  params.err_handler = onError;
  params.err_handler_arg = this;
  params.async_event_cb = [](void* target, unsigned) { static_cast<const Wakeup*>(target)->signal(); };
  params.async_event_arg = const_cast<Wakeup*>(&wakeup);
  if (device().rdma) {
    ucs_status_t status = open(worker, params, tuning);
    // UCX refuses to switch DDP off where the firmware cannot be overridden.
    Tuning withDdp = tuning;
    const auto entry = std::ranges::find(withDdp.entries, "RC_DDP_ENABLE", &Tuning::Entry::key);
    const bool retries = status == UCS_ERR_INVALID_PARAM && entry != withDdp.entries.end();
    if (retries) entry->value = "try";
    check(retries ? open(worker, params, withDdp) : status, what);
    ddp_ = retries || tuning.allowsDdp;
  } else {
    gate_.emplace(domain);
    openOnFreePort(worker, params, tuning);
  }
  uct_iface_h interface = handle_.get();
  check(uct_iface_query(interface, &attributes_), what);
  if (attributes_.cap.am.max_bcopy < oob::kSmallestSegment) {
    throw Error(Status::InvalidUsage,
                what + ": its packets are too small; unset UCX_IB_SEG_SIZE, or make it 448 or more");
  }
  deviceAddress_.resize(attributes_.device_addr_len);
  check(uct_iface_get_device_address(interface, reinterpret_cast<uct_device_addr_t*>(deviceAddress_.data())),
        what);
  if (!device().rdma && attributes_.iface_addr_len == sizeof tcpPort_) {
    check(uct_iface_get_address(interface, reinterpret_cast<uct_iface_addr_t*>(&tcpPort_)), what);
    tcpPort_ = ntohs(tcpPort_);
  }
  check(uct_iface_set_am_handler(interface, kActiveMessageId, onPacket, &packets, 0), what);
  const auto ignore = [](void*, void*, size_t, unsigned) { return UCS_OK; };
  check(uct_iface_set_am_handler(interface, kIgnoredMessageId, ignore, nullptr, 0), what);
  if (attributes_.cap.event_flags & UCT_IFACE_FLAG_EVENT_FD)
    check(uct_iface_event_fd_get(interface, &descriptor_), what);
  uct_iface_progress_enable(interface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

ucs_status_t Interface::open(uct_worker_h worker, const uct_iface_params_t& params, const Tuning& tuning) {
  const InterfaceConfig config = makeInterfaceConfig(domain_.get(), device().transport, tuning);
  const ForcedAddress forced(domain_, address_);
  uct_iface_h interface = nullptr;
  const ucs_status_t status = uct_iface_open(domain_.get(), worker, &params, config.get(), &interface);
  if (status == UCS_OK) handle_.reset(interface);
  return status;
}

// Given a range with no free port, UCX tries for ever. So it is given one port at a time.
void Interface::openOnFreePort(uct_worker_h worker, const uct_iface_params_t& params, const Tuning& tuning) {
  oob::takePort(address_, device().tcpPorts, [&](const oob::Address& offered) {
    if (!oob::bindSocket(offered, false)) return false;
    Tuning withPort = tuning;
    withPort.entries.push_back({"TCP_PORT_RANGE", std::to_string(offered.port)});
    const ucs_status_t status = gate_->guard([&] { return open(worker, params, withPort); });
    if (status == UCS_ERR_BUSY) return false;  // another process was quicker
    check(status, "cannot open a UCX interface on " + device().name);
    return true;
  });
}

oob::PortInfo Interface::describe() const {
  const auto& packets = attributes_.cap.am;
  const size_t segment = device().rdma ? std::min(packets.max_bcopy, packets.max_zcopy) : packets.max_short;
  oob::PortInfo port;
  port.name = device().name;
  port.address = address_;
  port.address.port = tcpPort_;
  port.ip = port.address.text();
  port.transport = device().transport;
  port.network = networkOf(device());
  port.canPut = (attributes_.cap.flags & UCT_IFACE_FLAG_PUT_ZCOPY) != 0;
  port.staged = device().gpu == GpuAccess::Staged;
  port.gpuDirect = device().hasGpuDirect();
  port.ddp = ddp_;
  port.sendSegment = segment;
  port.receiveSegment = device().rdma ? segment : tcpReceiveSegment_;
  return port;
}

uct_ep_h Interface::create(uct_ep_params_t& params, unsigned pathIndex, ErrorHandler& handler) {
  params.field_mask |= UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_PATH_INDEX;
  params.iface = handle_.get();
  // DC keeps a pool of queue pairs for each index, and has only a few.
  params.path_index =
      connectsToInterface() ? pathIndex % std::max<unsigned>(attributes_.dev_num_paths, 1) : pathIndex;
  uct_ep_h endpoint = nullptr;
  check(uct_ep_create(&params, &endpoint), "cannot create a UCX endpoint on " + device().name);
  handlers_[endpoint] = &handler;
  return endpoint;
}

// Joined endpoint to endpoint, which on TCP is the only kind whose socket uct_ep_destroy is sure to close.
uct_ep_h Interface::createEndpoint(unsigned pathIndex, ErrorHandler& handler) {
  uct_ep_params_t params{};
  return connectsToInterface() ? nullptr : create(params, pathIndex, handler);
}

std::string Interface::addressOf(uct_ep_h endpoint) const {
  std::string own(connectsToInterface() ? attributes_.iface_addr_len : attributes_.ep_addr_len, '\0');
  check(connectsToInterface()
            ? uct_iface_get_address(handle_.get(), reinterpret_cast<uct_iface_addr_t*>(own.data()))
            : uct_ep_get_address(endpoint, reinterpret_cast<uct_ep_addr_t*>(own.data())),
        "cannot get the address of a UCX endpoint on " + device().name);
  WireWriter writer;
  writer(deviceAddress_, own);
  return writer.bytes();
}

bool Interface::connectWouldWait(const std::string& address) {
  if (!device().roce) return false;
  std::string ofDevice;
  WireReader{address}(ofDevice);
  const oob::Address own = ipInRoceAddress(deviceAddress_);
  if (!own.isIp() || own.needsScope()) return false;
  // A working link answers within the wait. A dead port may have hundreds of peers, so few of them get it.
  const Clock::time_point now = Clock::now();
  const bool waits = now >= nextWaitForArp_;
  if (!oob::isResolvingNextHop(own, ipInRoceAddress(ofDevice), waits ? 5 : 0)) return false;
  if (waits) nextWaitForArp_ = now + std::chrono::milliseconds(500);
  return true;
}

void Interface::connect(uct_ep_h& endpoint, const std::string& address, unsigned pathIndex,
                        ErrorHandler& handler) {
  std::string ofDevice;
  std::string own;
  WireReader{address}(ofDevice, own);
  // UCX takes no lengths, so zeros behind each part keep a damaged one from being read astray.
  for (std::string* part : {&ofDevice, &own}) part->append(256, '\0');
  const auto* deviceAddress = reinterpret_cast<const uct_device_addr_t*>(ofDevice.data());
  if (connectsToInterface()) {
    uct_ep_params_t params{};
    params.field_mask = UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
    params.dev_addr = deviceAddress;
    params.iface_addr = reinterpret_cast<const uct_iface_addr_t*>(own.data());
    endpoint = create(params, pathIndex, handler);
    return;
  }
  takeComplaint();
  const ucs_status_t status =
      uct_ep_connect_to_ep(endpoint, deviceAddress, reinterpret_cast<const uct_ep_addr_t*>(own.data()));
  if (status == UCS_OK) return;
  // On TCP this is a failure to make the socket, unless the endpoint knows better.
  const bool isLocal = status == UCS_ERR_NO_MEMORY || (!device().rdma && status == UCS_ERR_IO_ERROR);
  throw Error(isLocal ? Status::System : Status::Remote,
              "UCX cannot reach it from " + device().name + ": " + withComplaint(ucs_status_string(status)));
}

void Interface::destroyEndpoint(uct_ep_h endpoint) {
  if (!endpoint) return;
  handlers_.erase(endpoint);
  uct_ep_pending_purge(
      endpoint, [](uct_pending_req_t*, void*) {}, nullptr);
  uct_ep_destroy(endpoint);
}

bool Interface::arm() {
  return uct_iface_event_arm(handle_.get(), UCT_EVENT_RECV | UCT_EVENT_SEND_COMP) != UCS_ERR_BUSY;
}

ucs_status_t Interface::onPacket(void* handler, void* data, size_t size, unsigned /*flags*/) {
  static_cast<PacketHandler*>(handler)->onPacket({static_cast<const std::byte*>(data), size});
  return UCS_OK;
}

// Any other answer would end the process.
ucs_status_t Interface::onError(void* self, uct_ep_h endpoint, ucs_status_t status) {
  const auto& handlers = static_cast<Interface*>(self)->handlers_;
  if (const auto found = handlers.find(endpoint); found != handlers.end()) found->second->onError(status);
  return UCS_OK;
}

// Verbs reports a remote fault as a timeout or a reset, and a local one, such as a bad key, as an I/O error.
Status blameFor(ucs_status_t status, bool rdma) {
  const bool isLocal =
      status == UCS_ERR_NO_MEMORY || status == UCS_ERR_INVALID_PARAM || (rdma && status == UCS_ERR_IO_ERROR);
  return isLocal ? Status::System : Status::Remote;
}

}  // namespace nccl_ucx::ucx
