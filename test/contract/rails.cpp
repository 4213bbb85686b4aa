// Fused devices, on veth pairs between two network namespaces.
#include <numeric>
#include <set>

#include "support/harness.h"

namespace nccl_ucx::test {
namespace {

std::vector<int> fusingTables(std::vector<int> versions) {
  std::erase_if(versions, [](int version) { return version < 9; });
  return versions.empty() ? std::vector{Plugin::kNewestVersion} : versions;
}

int fuse(Net& net, const std::vector<int>& members) {
  int device = -1;
  EXPECT_OK(net.plugin().makeVDevice(&device, members));
  return device;
}

std::vector<int> firstDevices(int count) {
  std::vector<int> devices(count);
  std::iota(devices.begin(), devices.end(), 0);
  return devices;
}

}  // namespace

TEST_CASE("makeVDevice fuses up to 4 devices, or 8 from v12, and refuses what makes no sense",
          "[tcp][netns]") {
  constexpr int kRails = 9;
  runRanks(2, {.table = GENERATE(from_range(fusingTables(tables())))}, [](Rank& rank) {
    setVariables(kUncompressed);
    joinByRails(rank, kRails);
    Net net(rank);
    const int most = rank.table() >= 12 ? 8 : 4;
    std::set<std::string> names;
    for (int device = 0; device < kRails; ++device) names.insert(net.properties(device).name);
    const char* firstName = net.properties(0).name;

    int count = kRails;
    for (const std::vector<int>& members : {{1, 2}, firstDevices(most), {3}}) {
      EXPECT_EQ(fuse(net, members), count++);
      EXPECT_EQ(net.deviceCount(), count);
      const ncclNetProperties_v12_t fused = net.properties(count - 1);
      // With no PCI path, NCCL finds a group only in the place of one of its ports.
      if (members.size() > 1) EXPECT_EQ(std::string(fused.name), railName(members[0]));
      if (members.size() == 1) EXPECT(names.insert(fused.name).second);
      EXPECT_EQ(std::vector(fused.vProps.devs, fused.vProps.devs + fused.vProps.ndevs), members);
      EXPECT_EQ(fused.speed, net.properties(0).speed * static_cast<int>(members.size()));
      EXPECT_EQ(fused.maxRecvs, kMaxGroup);
      EXPECT_EQ(fused.ptrSupport, NCCL_PTR_HOST);
    }
    EXPECT_EQ(std::string(firstName), railName(0));

    for (const std::vector<int>& members : {{}, firstDevices(most + 1), {0, -1}, {0, count}}) {
      int device = -1;
      EXPECT(net.plugin().makeVDevice(&device, members) != ncclSuccess);
      rank.expectWarning({"NET/UCX: "});
      EXPECT_EQ(net.deviceCount(), count);
    }

    EXPECT_EQ(fuse(net, {kRails, 2}), int{kRails});  // NCCL 2.28.3 takes fused devices for ports

    const Plan plan = steadyPlan(4, 4 * kMiB + 24, 2);
    net.useDevice(kRails + 1);
    Duplex(net, rank.peer(), plan.slots).exchange(plan);
    for (int rail = 0; rail < most; ++rail) EXPECT_LE(int64_t{kMiB}, bytesReceivedOn(rail));
    rank.barrier();
  });
}

TEST_CASE("NCCL_IB_MERGE_NICS=0 keeps ports apart, in a way that each NCCL goes on from", "[tcp][netns]") {
  const int table = GENERATE(from_range(fusingTables(tables())));
  runRanks(2, {.table = table, .environment = {{"NCCL_IB_MERGE_NICS", "0"}}}, [](Rank& rank) {
    joinByRails(rank, 2);
    Net net(rank);
    int device = -1;
    const bool regroups = rank.table() > 9;
    EXPECT_EQ(net.plugin().makeVDevice(&device, {0, 1}), regroups ? ncclInvalidUsage : ncclSuccess);
    EXPECT_EQ(net.deviceCount(), regroups ? 2 : 4);
    for (int each = 0; each < net.deviceCount(); ++each) {
      EXPECT_EQ(net.properties(each).vProps.ndevs, 1);
      EXPECT_EQ(net.properties(each).vProps.devs[0], each % 2);
    }
    rank.barrier();
  });
}

TEST_CASE("both rails of a fused device carry large messages, and the contract holds", "[tcp][netns]") {
  runRanks(2, {.table = GENERATE(from_range(fusingTables(endTables())))}, [](Rank& rank) {
    setVariables(kUncompressed);
    joinByRails(rank, 2);
    Net net(rank);
    net.useDevice(fuse(net, {0, 1}));
    const Plan large = steadyPlan(16, kMiB);
    Duplex(net, rank.peer(), large.slots).exchange(large);
    for (const int rail : {0, 1}) EXPECT_LE(int64_t{6 * kMiB}, bytesReceivedOn(rail));

    const Plan random = randomPlan(testSeed(), 150, 2 * kMiB);
    Duplex link(net, rank.peer(), random.slots);
    link.exchange(random);
    rank.barrier();

    rank.allowWarnings();
    if (rank.index() == 0) {
      const ncclResult_t result = link.sender.send({2 * kMiB}).outcome();
      EXPECT(result == ncclSuccess || result == ncclInvalidUsage);
    } else {
      EXPECT_EQ(link.receiver.receive({kMiB + 8}).outcome(), ncclInvalidUsage);
      rank.expectWarning({show(2 * kMiB), show(kMiB + 8)});
    }
    rank.barrier();
  });
}

// The slow rail's share of a message is then small enough to be taken for one that can join a batch.
TEST_CASE("unequal rails with helper threads carry copied messages", "[tcp][netns]") {
  const Variables settings{{"NCCL_SOCKET_NTHREADS", "2"}, {"NCCL_NET_OPTIONAL_RECV_COMPLETION", "0"}};
  runRanks(2, {.table = fusingTables(tables()).back(), .environment = settings}, [](Rank& rank) {
    joinByRails(rank, 2);
    throttle(1, 20);
    Net net(rank);
    net.useDevice(fuse(net, {0, 1}));
    const Plan plan = steadyPlan(300, 128 * kKiB);
    Duplex(net, rank.peer(), plan.slots).exchange(plan);
    rank.barrier();
  });
}

TEST_CASE("a refused isend on a fused device leaves later messages right", "[tcp][netns]") {
  constexpr size_t kSize = 128 * kKiB;
  runRanks(2, {.table = fusingTables(tables()).back(), .environment = kUncompressed}, [](Rank& rank) {
    joinByRails(rank, 2);
    Net net(rank);
    net.useDevice(fuse(net, {0, 1}));
    if (rank.index() == 1) {
      Receiver receiver(net.acceptFrom(0), {1, kSize});
      for (auto left = rank.hear<size_t>(0); left > 0; --left) receiver.expect({kSize});
      for (const int rail : {0, 1}) EXPECT_LE(int64_t{kMiB}, bytesReceivedOn(rail));
      return rank.barrier();
    }
    Sender sender(net.connectTo(1), {2 * kMaxSends, kSize});
    std::vector<Request> requests{sender.send({kSize})};

    // The memory handle covers the first rail's part, and not the second's.
    const Buffer other(kSize);
    void* memory = nullptr;
    void* request = kStalePointer;
    EXPECT_OK(net.plugin().regMr(sender.raw(), other.data(), kSize * 3 / 4, NCCL_PTR_HOST, &memory));
    EXPECT_EQ(net.plugin().isend(sender.raw(), other.data(), kSize, 0, memory, &request),
              ncclInvalidArgument);
    EXPECT(request == nullptr);
    rank.expectWarning({"does not cover"});
    EXPECT_OK(net.plugin().deregMr(sender.raw(), memory));

    // Then "not yet", for want of a request.
    while (const std::optional<Request> next = sender.trySend({kSize})) requests.push_back(*next);
    rank.tell(1, requests.size() + 1);
    for (Request& each : requests) each.wait();
    sender.send({kSize}).wait();
    rank.barrier();  // the rails end with this rank
  });
}

TEST_CASE("a fused device outlasts the last finalize, but is not counted until it is asked for",
          "[tcp][netns]") {
  runRanks(2, {.table = Plugin::kNewestVersion}, [](Rank& rank) {
    joinByRails(rank, 2);
    Net first(rank);
    const int fused = fuse(first, {0, 1});
    first.finalize();
    EXPECT_EQ(Net(rank).deviceCount(), 2);
    Net net(rank);
    EXPECT_EQ(net.properties(fused).vProps.ndevs, 2);
    net.useDevice(fused);
    Duplex(net, rank.peer()).exchange(steadyPlan(2, 100));
    rank.barrier();
  });
}

TEST_CASE("the loss of one rail is reported on both sides in time", "[tcp][netns][sleeps]") {
  const JobOptions options{.table = Plugin::kNewestVersion,
                           .environment = {{"NCCL_NET_UCX_PEER_TIMEOUT", "2"}}};
  runRanks(2, options, [](Rank& rank) {
    joinByRails(rank, 2);
    Net net(rank);
    net.useDevice(fuse(net, {0, 1}));
    Duplex link(net, rank.peer());
    link.exchange(steadyPlan(2, 100));
    Request request = link.receiver.receive({100});
    rank.barrier();
    dropIncomingPackets("iifname " + railName(1));
    const Stopwatch watch;
    EXPECT_EQ(request.outcome(), ncclRemoteError);
    EXPECT_LE(watch.elapsed(), 2s + scaled(5s));
    rank.expectWarning({railAddress(1, rank.peer()), railName(1)});
    rank.barrier();
  });
}

TEST_CASE("the two ends may be fused differently", "[tcp][netns]") {
  runRanks(2, {.table = fusingTables(tables()).back()}, [](Rank& rank) {
    joinByRails(rank, 3);
    Net net(rank);
    const Plan plan = randomPlan(testSeed(), 40, 2 * kMiB);
    using Ends = std::array<std::vector<int>, 2>;
    for (const Ends& ends : {Ends{{{0, 1}, {0}}}, Ends{{{0, 1}, {0, 1, 2}}}, Ends{{{1, 2}, {2, 1}}}}) {
      const std::vector<int>& members = ends[rank.index()];
      net.useDevice(members.size() == 1 ? members[0] : fuse(net, members));
      Duplex(net, rank.peer(), plan.slots).exchange(plan);
    }
    rank.barrier();
  });
}

}  // namespace nccl_ucx::test
