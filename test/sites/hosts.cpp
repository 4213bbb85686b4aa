// How hosts differ beside their networks: their language, their kernel, and the variables of their images.
#include <dlfcn.h>
#include <ifaddrs.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <clocale>

#include "sites/site.h"
#include "support/temporary_folder.h"

namespace nccl_ucx::test {
namespace {

bool listsAddressesBackwards = false;

// From now on that system call fails where that argument has that value.
void refuse(unsigned call, unsigned argument, unsigned value, unsigned error) {
  const auto place = static_cast<unsigned>(offsetof(seccomp_data, args) + argument * sizeof(uint64_t));
  std::array<sock_filter, 6> steps{
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3), BPF_STMT(BPF_LD | BPF_W | BPF_ABS, place),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog filter{steps.size(), steps.data()};
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

}  // namespace

// Comes before the C library's own. The first entry stays, since it owns the memory.
extern "C" int getifaddrs(ifaddrs** list) noexcept {
  const int result = reinterpret_cast<decltype(&getifaddrs)>(dlsym(RTLD_NEXT, "getifaddrs"))(list);
  if (result != 0 || !listsAddressesBackwards) return result;
  for (ifaddrs* rest = std::exchange((*list)->ifa_next, nullptr); rest;) {
    ifaddrs* each = std::exchange(rest, rest->ifa_next);
    each->ifa_next = std::exchange((*list)->ifa_next, each);
  }
  return 0;
}

// In Turkish the capital of "i" is not "I", and German writes 0,5. Python adopts the locale by itself.
TEST_CASE("the host's locale changes nothing, and stays as it was", "[control]") {
  const std::string language = GENERATE("tr_TR", "de_DE");
  CAPTURE(language);
  const TemporaryFolder folder;
  const Variables environment{
      {"LOCPATH", folder.path()}, {"UCX_TCP_KEEPINTVL", "1.5s"}, {"NCCL_SOCKET_NTHREADS", "1"}};
  runRanks(2, {.environment = environment}, [&](Rank& rank) {
    if (rank.index() == 0)
      runShell("localedef -i " + language + " -f ISO-8859-9 \"$LOCPATH/" + language + "\"");
    rank.barrier();
    EXPECT(std::setlocale(LC_ALL, language.c_str()) != nullptr);
    Net net(rank);
    exchangeWithPeer(rank, net);
    EXPECT_EQ(std::string(std::localeconv()->decimal_point), ",");
  });
}

TEST_CASE("a sandbox's kernel, which says little of its sockets, still lets a stopped peer be waited for",
          "[control]") {
  runRanks(2, {.environment = {{"NCCL_NET_UCX_PEER_TIMEOUT", "2"}}}, [](Rank& rank) {
    refuse(SYS_setsockopt, 2, TCP_USER_TIMEOUT, ENOPROTOOPT);
    refuse(SYS_getsockopt, 2, TCP_INFO, ENOPROTOOPT);
    refuse(SYS_ioctl, 1, SIOCOUTQ, ENOTTY);
    Net net(rank);
    exchangeWithPeer(rank, net);
    Duplex link(net, rank.peer());
    if (rank.index() == 1) {
      rank.await(0);
      return void(link.sender.send({100}).wait());
    }
    Request awaited = link.receiver.receive({100});
    rank.freeze(1);
    EXPECT(!pollFor(5s, [&] { return sleepFor(10ms), awaited.poll(); }));
    rank.thaw(1);
    rank.signal(1);
    awaited.wait();
  });
}

TEST_CASE("a kernel that lists IPv6 first changes nothing", "[control]") {
  runRanks(2, {}, [](Rank& rank) {
    listsAddressesBackwards = rank.index() == 1;
    Net net(rank);
    if (isThisPlugin()) EXPECT_EQ(logged(NCCL_LOG_INFO, {"lo kept", "127.0.0.1"}).size(), 1U);
    exchangeWithPeer(rank, net);
  });
}

TEST_CASE("among many UCX variables, the one that UCX cannot read is named") {
  const Variables environment{{"UCX_TCP_SNDBUF", "4M"},
                              {"UCX_TCP_MAX_POLL", "32"},
                              {"UCX_TCP_NODELAY", "true"},
                              {"UCX_MEMTYPE_CACHE", "n"}};
  checkDocumented(runRanks(1, {.environment = environment}, [](Rank& rank) {
    void* context = nullptr;
    EXPECT_EQ(loadPlugin(rank.table())->init(&context, captureLine), ncclInvalidUsage);
    rank.expectWarning({"UCX refuses UCX_TCP_NODELAY=true: "});
  }));
}

// A buffer smaller than the window that the handshake promised drops packets, and each then costs a timeout.
TEST_CASE("a tiny receive buffer is slow, but does not stall", "[control]") {
  runRanks(2, {.environment = {{"NCCL_SOCKET_RCVBUF", "4096"}}}, [](Rank& rank) {
    twoHosts(rank, {"eth0"}, "ip link set eth0 mtu 9000; ip address add 10.1.0.$N/24 dev eth0");
    Net net(rank);
    const Plan plan = steadyPlan(16, 512 * kKiB);
    Duplex link(net, rank.peer(), plan.slots);
    link.exchange(plan);
  });
}

}  // namespace nccl_ucx::test
