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
      // A group of one hides the device that it stands for, so it may have its name.
      EXPECT(names.insert(fused.name).second || members.size() == 1);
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

TEST_CASE("both rails of a fused device carry large messages, and the contract holds", "[tcp][netns]") {
  runRanks(2, {.table = GENERATE(from_range(fusingTables(endTables())))}, [](Rank& rank) {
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
