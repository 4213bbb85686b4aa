// What the plugin may cost its host: calls on the data path, descriptors, memory and idle time.
#include <dlfcn.h>
#include <link.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <unistd.h>

#include <set>
#include <sstream>

#include "support/harness.h"

namespace nccl_ucx::test {
namespace {

// Sees the calls that the plugin itself makes to allocate, build strings or enter the kernel, and not those
// of UCX, by standing in its table of imports.
class ImportSpy {
 public:
  ImportSpy() {
    setVariables({{"LIBRARY", pluginPath()}});
    std::istringstream imports(runShell(
        R"(readelf -rW "$LIBRARY" | awk '/JUMP_SLOT|GLOB_DAT/ { sub(/@.*/, "", $5); print $1, $5 }')"));
    link_map* library = nullptr;
    dlinfo(dlopen(pluginPath().c_str(), RTLD_NOW | RTLD_NOLOAD), RTLD_DI_LINKMAP, &library);
    const auto replacements = standIns(std::make_index_sequence<kMost>());
    uintptr_t offset = 0;
    for (std::string name; imports >> std::hex >> offset >> name;) {
      if (!isForbidden(name)) continue;
      const size_t index = names_.size();
      EXPECT(index < kMost);
      const uintptr_t address = library->l_addr + offset;
      const uintptr_t page = address - address % getpagesize();
      EXPECT(mprotect(reinterpret_cast<void*>(page), getpagesize(), PROT_READ | PROT_WRITE) == 0);
      names_.push_back(name);
      real_[index] = std::exchange(*reinterpret_cast<Function*>(address), replacements[index]);
    }
  }

  // On this thread.
  std::set<std::string> callsDuring(const std::function<void()>& work) const {
    called_ = {};
    work();
    std::set<std::string> names;
    for (size_t index = 0; index < names_.size(); ++index) {
      if (called_[index]) names.insert(names_[index]);
    }
    return names;
  }

 private:
  // Fits every function below: none is variadic, and none has more than six arguments or a floating one.
  using Function = long (*)(long, long, long, long, long, long);
  static constexpr size_t kMost = 96;

  static bool isForbidden(const std::string& name) {
    static const std::set<std::string> kNames{
        "malloc", "calloc", "realloc",    "aligned_alloc", "posix_memalign",  "mmap",        "getenv",
        "read",   "write",  "send",       "recv",          "sendmsg",         "recvmsg",     "eventfd_write",
        "poll",   "getpid", "epoll_wait", "epoll_ctl",     "__vsnprintf_chk", "sched_yield", "vsnprintf"};
    return kNames.contains(name) || name.starts_with("_Znw") || name.starts_with("_Zna") ||
           (name.starts_with("_ZNSt7__cxx1112basic_string") && containsAll(name, {"_M_create"}));
  }

  template <size_t Index>
  static long standIn(long a, long b, long c, long d, long e, long f) {
    called_[Index] = true;
    return real_[Index](a, b, c, d, e, f);
  }

  template <size_t... Index>
  static std::array<Function, kMost> standIns(std::index_sequence<Index...> /*indices*/) {
    return {standIn<Index>...};
  }

  std::vector<std::string> names_;
  static inline std::array<Function, kMost> real_;
  static inline thread_local std::array<bool, kMost> called_;
};

int socketsThatReceived(uint64_t bytes) {
  int count = 0;
  for (const std::string& descriptor : listDirectory("/proc/self/fd")) {
    tcp_info info{};
    socklen_t length = sizeof info;
    const bool isTcp = getsockopt(std::stoi(descriptor), IPPROTO_TCP, TCP_INFO, &info, &length) == 0;
    if (isTcp && info.tcpi_bytes_received >= bytes) ++count;
  }
  return count;
}

}  // namespace

TEST_CASE("isend, irecv and test make no allocation, string or system call of their own") {
  runNets(2, {.table = GENERATE(from_range(tables()))}, [](Rank& rank, Net& net) {
    const ImportSpy spy;
    const Plan plan = randomPlan(testSeed(), cappedCount(60), cappedSize(kMiB));
    std::optional<Duplex> link;
    const auto setUp = [&] { link.emplace(net, rank.peer(), plan.slots); };
    EXPECT(!spy.callsDuring(setUp).empty());  // the spy can see
    link->exchange(steadyPlan(1, 8));
    EXPECT_EQ(spy.callsDuring([&] { link->exchange(plan); }), std::set<std::string>());
    rank.barrier();
  });
}

TEST_CASE("2,048 connections to one peer cost no descriptor, and at most 64 KiB each") {
  runNets(2, {.table = GENERATE(from_range(endTables()))}, [](Rank& rank, Net& net) {
    const int count = cappedCount(2048);
    const Plan plan = steadyPlan(2, 64, 2);
    std::deque<Duplex> warmUp;  // what the first few cost is per peer
    const Plan bulk = steadyPlan(2, 32 * kKiB, 2);
    for (int i = 0; i < 4; ++i) warmUp.emplace_back(net, rank.peer(), bulk.slots).exchange(bulk);
    const int descriptorsBefore = openDescriptors();
    const int64_t heapBefore = heapBytes();
    const int64_t residentBefore = residentBytes();

    std::deque<Sender> senders;
    std::deque<Receiver> receivers;
    std::deque<Stream> streams;
    if (rank.index() == 0) {
      for (int i = 0; i < count; ++i)
        streams.emplace_back(senders.emplace_back(net.connectTo(1), plan.slots), plan);
    } else {
      std::vector<Listener> listeners(count);
      for (Listener& listener : listeners) listener = net.listenFor(0);
      for (Listener& listener : listeners) {
        streams.emplace_back(receivers.emplace_back(net.accept(listener), plan.slots), plan);
      }
    }
    finishAll(streams);

    const auto budget = static_cast<int64_t>(count * 64 * kKiB + kMiB / 2);  // the heap grows in steps
    EXPECT_LE(openDescriptors(), descriptorsBefore);
    EXPECT_LE(heapBytes() - heapBefore, budget);
    if (!underSanitizer()) EXPECT_LE(residentBytes() - residentBefore, budget);
    rank.barrier();
  });
}

TEST_CASE("connections to one peer are spread over several TCP flows", "[tcp]") {
  const std::string setting = GENERATE("", "1", "3");
  CAPTURE(setting);
  runNets(2, {.environment = {{"NCCL_NET_UCX_FLOWS", setting}}}, [&](Rank& rank, Net& net) {
    const Plan plan = steadyPlan(4, 256 * kKiB);
    std::deque<Duplex> links;
    for (int i = 0; i < 8; ++i) links.emplace_back(net, rank.peer(), plan.slots).exchange(plan);
    EXPECT_EQ(socketsThatReceived(kMiB), setting.empty() ? 4 : std::stoi(setting));
    rank.barrier();
  });
}

TEST_CASE("an idle plugin uses under 1% of a core", "[native][sleeps]") {
  runNets(2, {}, [](Rank& rank, Net& net) {
    Duplex link(net, rank.peer());
    link.exchange(steadyPlan(20, 4 * kKiB));
    const Request neverMatched = link.receiver.receive({100});
    rank.barrier();
    sleepFor(200ms);
    const Seconds before = processorTime();
    sleepFor(2s);
    EXPECT_LE(processorTime() - before, scaled(20ms));
    rank.allowWarnings();  // whoever closes second may hear of the other's abort
    rank.barrier();
  });
}

}  // namespace nccl_ucx::test
