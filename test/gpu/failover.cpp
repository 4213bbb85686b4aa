// Failover over RC, for host and GPU memory. Rank 0 has rxe0 and rxe2, and rank 1 the other ends of their
// links.

#include <optional>

#include "gpu/cases.h"
#include "rdma/netem.h"
#include "support/soft_roce/guest.h"

namespace nccl_ucx::test {
namespace {

constexpr size_t kSize = 100'000;

RankBody onTwoLinks(bool fused, Kind kind, void (*body)(End&, const Piece&)) {
  return [=](Rank& rank) {
    setVariables({{"NCCL_IB_HCA", rank.index() == 0 ? "rxe0,rxe2" : "rxe1,rxe3"}});
    startGpu();
    Net net(rank);
    net.useDevice(0);
    if (fused) fuseDevices(net, {0, 1});
    Memory memory(kind, 2 * kMiB);
    End end(rank, net);
    const Piece piece{&memory, end.enrol(memory), 1, kSize};
    transfer(end, piece, Cuda::Forbidden);
    rank.barrier();
    body(end, piece);
    rank.barrier();
  };
}

void expectOneWarningOfAMove(Rank& rank) {
  waitUntil("the warning", [] { return sleepFor(50ms), !logged(NCCL_LOG_WARN).empty(); });
  rank.expectWarning({rank.index() == 0 ? "from rxe0:1" : "from rxe1:1",
                      rank.index() == 0 ? "moved its traffic to rxe2:1" : "moved its traffic to rxe3:1"});
}

void losesALink(End& end, const Piece& piece) {
  Rank& rank = end.rank();
  std::optional<Netem> cut;
  if (end.sends()) cut.emplace("veth0 veth1", "loss 100%");
  // The kernel forgets a neighbour that is idle or silent, and then holds up a connect to it for a second.
  if (end.sends()) runShell("ip neighbour flush all");
  rank.barrier();
  const Stopwatch watch;
  transfer(end, piece, Cuda::Forbidden);
  EXPECT_LE(watch.elapsed(), 3s);
  for (const size_t size : someSizes())
    transfer(end, {piece.memory, piece.registration, 1, size}, Cuda::Forbidden);
  expectOneWarningOfAMove(rank);
  sleepFor(3500ms);  // for a probe of the dead link
  EXPECT(logged(NCCL_LOG_INFO, {"error modifying QP to RTR"}).empty());
  rank.barrier();
  cut.reset();
  waitUntil("the link's return", [] { return sleepFor(50ms), !logged(NCCL_LOG_INFO, {"is back"}).empty(); });
  const int64_t before = packetsSentBy(0);
  rank.barrier();
  transfer(end, piece, Cuda::Forbidden);
  EXPECT_LE(before + int64_t{kSize} / 4096 / 3, packetsSentBy(0));
}

// Taking an address away kills the control sockets that use it, as the death of its NIC would.
void losesItsHandshakeInterface(End& end, const Piece& piece) {
  if (end.sends()) runShell("ip address del 192.0.2.1/32 dev lo");
  losesALink(end, piece);
}

RankBody withTwoHandshakeInterfaces(const RankBody& body) {
  return [=](Rank& rank) {
    if (rank.index() == 0) runShell("ip address add 192.0.2.1/32 dev lo label lo:first");
    rank.barrier();
    setVariables({{"NCCL_SOCKET_IFNAME", "=lo:first,veth2"}});
    body(rank);
  };
}

// RC itself would try again only after 4.3 s.
void resumesOnItsOnlyPort(Rank& rank) {
  setVariables({{"NCCL_IB_HCA", rank.index() == 0 ? "rxe0" : "rxe1"}});
  Net net(rank);
  net.useDevice(0);
  Memory memory(Kind::Host, 2 * kMiB);
  End end(rank, net);
  const Piece piece{&memory, end.enrol(memory), 1, kSize};
  transfer(end, piece, Cuda::Allowed);
  if (end.sends()) runShell("ip link set veth0 down");
  rank.barrier();
  // A packet that waits for ARP would otherwise outlast the outage, and leave nothing to reconnect for.
  if (end.sends()) runShell("(sleep 2; ip neighbour flush all; ip link set veth0 up) >/dev/null 2>&1 &");
  transfer(end, piece, Cuda::Allowed);
  waitUntil("the link's return", [] { return sleepFor(50ms), !logged(NCCL_LOG_INFO, {"is back"}).empty(); });
  rank.expectWarning({"reconnected on the same port"});
  rank.barrier();
}

// The put is under way on the slow link when the rail moves. It arrives when the buffer has another use.
void meetsALateWrite(End& end, const Piece& piece) {
  constexpr Seconds kDelay = 5s;
  std::optional<Netem> slow;
  if (end.sends()) slow.emplace("veth0", "delay 5s");
  end.rank().barrier();
  const Stopwatch watch;
  transfer(end, piece, Cuda::Forbidden);
  EXPECT_LE(watch.elapsed(), kDelay - 1s);
  piece.memory->writeCanary(piece.offset, piece.size);
  const int64_t arrived = packetsReceivedBy(1);
  sleepFor(kDelay + 1s - watch.elapsed());
  EXPECT_LE(arrived + int64_t{kSize} / 4096, packetsReceivedBy(1));
  piece.memory->checkCanary(piece.offset, piece.size);
  expectOneWarningOfAMove(end.rank());
  end.rank().barrier();
}

// The first port cannot read this memory, as if its NIC had died after writing it.
void flushesThroughAnotherPort(End& end, const Piece& piece) {
  Memory memory(Kind::Device, 2 * kMiB);
  standIn()->unreadablePins = end.sends() ? 0 : 1;
  const Piece other{&memory, end.enrol(memory), piece.offset, piece.size};
  EXPECT_EQ(standIn()->unreadablePins.load(), 0);
  transfer(end, other, Cuda::Forbidden);
  end.rank().barrier();
  end.close();
}

}  // namespace

Cases failoverCases() {
  const Variables on{{"NCCL_NET_UCX_FAILOVER", "on"}};
  const auto saysItCannot = [](Rank& rank, Net&) {
    for (const char* port : {"rxe0:1", "rxe1:1", "rxe2:1", "rxe3:1"})
      rank.expectWarning({"failover is off on", port, "ud_verbs"});
  };
  return {
      {"a fused device loses a rail, with host memory", on, onTwoLinks(true, Kind::Host, losesALink)},
      {"a lone port moves to its standby, with GPU memory", on, onTwoLinks(false, Kind::Device, losesALink)},
      {"a move needs only one of two handshake interfaces", on,
       withTwoHandshakeInterfaces(onTwoLinks(false, Kind::Host, losesItsHandshakeInterface))},
      {"a port that goes down and up resumes", on, resumesOnItsOnlyPort},
      {"a late write misses host memory", on, onTwoLinks(false, Kind::Host, meetsALateWrite)},
      {"a late write misses GPU memory", on, onTwoLinks(false, Kind::Device, meetsALateWrite)},
      {"a failed flush is tried through another port", on,
       onTwoLinks(false, Kind::Device, flushesThroughAnotherPort)},
      {"init says that UD cannot fail over", {on.front(), {"NCCL_UCX_TLS", "ud"}}, onGpu(saysItCannot), 1},
  };
}

}  // namespace nccl_ucx::test
