#include "rdma/watch.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <unistd.h>

#include <array>
#include <mutex>

#include "support/expect.h"

namespace nccl_ucx::test {
namespace {

std::mutex seenMutex;
VerbsSettings seen;

struct RocePacket {
  iphdr ip;
  udphdr udp;
  uint8_t opcode;
  uint8_t flags;
  uint16_t partitionKey;
  uint32_t queuePair;
};

std::vector<RocePacket> readWrites(int socket) {
  constexpr int kRocePort = 4791;
  constexpr int kFirstWriteOpcode = 0x06;
  constexpr int kLastWriteOpcode = 0x0B;
  constexpr int kSmallestWithData = 256;  // UCX flushes an endpoint with an empty write
  std::vector<RocePacket> packets;
  for (RocePacket packet{}; recv(socket, &packet, sizeof packet, 0) > 0;) {
    if (packet.ip.protocol != IPPROTO_UDP || ntohs(packet.udp.dest) != kRocePort) continue;
    if (packet.opcode < kFirstWriteOpcode || packet.opcode > kLastWriteOpcode) continue;
    if (ntohs(packet.ip.tot_len) >= kSmallestWithData) packets.push_back(packet);
  }
  return packets;
}

}  // namespace

VerbsSettings verbsSettings() {
  const std::lock_guard lock(seenMutex);
  return seen;
}

Wiretap::Wiretap() : socket_(socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, htons(ETH_P_IP))) {
  const int room = 8 << 20;
  EXPECT(setsockopt(socket_, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room) == 0);
}

Wiretap::~Wiretap() {
  close(socket_);
}

std::set<Wiretap::Packet> Wiretap::writes() const {
  std::set<Packet> packets;
  for (const RocePacket& packet : readWrites(socket_)) {
    std::array<char, INET_ADDRSTRLEN> source{};
    inet_ntop(AF_INET, &packet.ip.saddr, source.data(), source.size());
    packets.insert({source.data(), packet.ip.tos, ntohs(packet.partitionKey)});
  }
  return packets;
}

std::set<uint32_t> Wiretap::queuePairsWritten() const {
  std::set<uint32_t> pairs;
  for (const RocePacket& packet : readWrites(socket_)) pairs.insert(ntohl(packet.queuePair));
  return pairs;
}

}  // namespace nccl_ucx::test

// The program exports these, so UCX calls them before libibverbs's own.
using nccl_ucx::test::seen;
using nccl_ucx::test::seenMutex;

#define ORIGINAL(function) \
  reinterpret_cast<decltype(&(function))>(dlsym(dlopen("libibverbs.so.1", RTLD_NOW), #function))

std::vector<std::string> nccl_ucx::test::verbsDevices() {
  std::vector<std::string> names;
  ibv_device** const devices = ORIGINAL(ibv_get_device_list)(nullptr);
  for (ibv_device** each = devices; *each; ++each) names.emplace_back((*each)->name);
  ORIGINAL(ibv_free_device_list)(devices);
  return names;
}

int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* attributes, int mask) {
  if (pair->qp_type == IBV_QPT_RC) {
    const std::lock_guard lock(seenMutex);
    if (mask & IBV_QP_AV) {
      seen.serviceLevel = attributes->ah_attr.sl;
      seen.destinationLids.push_back(attributes->ah_attr.dlid);
      seen.trafficClasses.push_back(attributes->ah_attr.grh.traffic_class);
      seen.flowLabels.push_back(static_cast<int>(attributes->ah_attr.grh.flow_label));
    }
    if (mask & IBV_QP_TIMEOUT) seen.timeout = attributes->timeout;
    if (mask & IBV_QP_RETRY_CNT) seen.retries = attributes->retry_cnt;
  }
  return ORIGINAL(ibv_modify_qp)(pair, attributes, mask);
}

ibv_srq* ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* attributes) {
  const std::lock_guard lock(seenMutex);
  ++seen.sharedReceiveQueues;
  return ORIGINAL(ibv_create_srq)(domain, attributes);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* start, size_t size, uint64_t remoteAddress, unsigned access) {
  if (access & IBV_ACCESS_RELAXED_ORDERING) {
    const std::lock_guard lock(seenMutex);
    seen.relaxedOrdering = true;
  }
  return ORIGINAL(ibv_reg_mr_iova2)(domain, start, size, remoteAddress, access);
}
