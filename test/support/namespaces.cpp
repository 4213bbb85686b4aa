#include "support/namespaces.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <fstream>

#include "support/job.h"
#include "support/process.h"

namespace nccl_ucx::test {
namespace {

// An ordinary user is root in a user namespace. The ranks share one, so that a veth pair can span them.
void becomeRoot(Rank& rank) {
  if (rank.index() == 0) {
    const std::string user = show(geteuid());
    const std::string group = show(getegid());
    if (unshare(CLONE_NEWUSER) != 0) fail("the [netns] cases need root or unprivileged user namespaces");
    std::ofstream("/proc/self/setgroups") << "deny";
    std::ofstream("/proc/self/uid_map") << "0 " + user + " 1";
    std::ofstream("/proc/self/gid_map") << "0 " + group + " 1";
  }
  rank.barrier();
  if (rank.index() != 0) {
    const int users = open(("/proc/" + show(rank.pid(0)) + "/ns/user").c_str(), O_RDONLY | O_CLOEXEC);
    EXPECT(setns(users, CLONE_NEWUSER) == 0);
    close(users);
  }
  rank.barrier();
}

std::string railAttribute(int rail, const std::string& name) {
  return readFile("/sys/class/net/" + railName(rail) + "/" + name);
}

}  // namespace

void isolate(Rank& rank) {
  if (geteuid() != 0) becomeRoot(rank);
  EXPECT(unshare(CLONE_NEWNET | CLONE_NEWNS) == 0);
  EXPECT(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
  // UCX lists interfaces from sysfs, which shows those of the namespace that mounted it.
  EXPECT(mount("sysfs", "/sys", "sysfs", 0, nullptr) == 0);
  setVariables({{"PATH", variable("PATH") + ":/usr/sbin:/sbin"}, {"NCCL_SOCKET_IFNAME", "lo"}});
  runShell("ip link set lo up");
}

void joinByRails(Rank& rank, int rails) {
  isolate(rank);
  rank.barrier();
  std::string create;
  std::string configure;
  std::string query;
  for (int rail = 0; rail < rails; ++rail) {
    const std::string name = railName(rail);
    create += "ip link add " + name;
    create += " type veth peer name " + name + " netns " + show(rank.pid(1)) + "\n";
    configure += "ip address add " + railAddress(rail, rank.index()) + "/28 dev " + name + "\n";
    configure += "ip link set " + name + " up\n";
    query += "ip link show " + name + "\n";
  }
  if (rank.index() == 0) runShell(create);
  rank.barrier();
  runShell(configure);
  rank.barrier();
  runShell(query);  // the kernel updates a link's state once a second, or when asked for it
  for (int rail = 0; rail < rails; ++rail) {
    waitUntil("a rail to come up", [&] { return railAttribute(rail, "operstate") == "up\n"; });
  }
  setVariables({{"NCCL_SOCKET_IFNAME", "rail"}, {"NCCL_IB_DISABLE", "1"}});
  rank.barrier();
}

void keepPeersHost(Rank& rank) {
  EXPECT(open(("/proc/" + show(rank.pid(rank.peer())) + "/ns/net").c_str(), O_RDONLY | O_CLOEXEC) >= 0);
}

std::string railName(int rail) {
  return "rail" + show(rail);
}

std::string railAddress(int rail, int rank) {
  return "203.0.113." + show(16 * rail + rank + 1);
}

int64_t bytesReceivedOn(int rail) {
  return std::stoll(railAttribute(rail, "statistics/rx_bytes"));
}

void throttle(int rail, int megabits) {
  runShell("tc qdisc replace dev " + railName(rail) + " root tbf rate " + show(megabits) +
           "mbit burst 72k latency 100ms");
}

void dropIncomingPackets(const std::string& matching) {
  runShell(
      "nft 'add table inet cut; add chain inet cut in { type filter hook input priority 0; }; "
      "add rule inet cut in " +
      matching + " drop'");
}

void admitIncomingPackets() {
  runShell("nft delete table inet cut");
}

}  // namespace nccl_ucx::test
