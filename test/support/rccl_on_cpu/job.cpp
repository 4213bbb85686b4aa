// An ordinary RCCL program, with a process for each rank, that checks every word of send/recv and all-reduce.

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "support/cuda_driver/stand_in.h"
#include "support/rccl_on_cpu/hip_api.h"

using namespace nccl_ucx::test;

namespace {

constexpr int kUint32 = 3;
constexpr int kSum = 0;

struct UniqueId {
  char bytes[128];
};

// In memory that the ranks share.
struct Meeting {
  UniqueId id;
  std::atomic<bool> hasId;
  std::atomic<int> finished;
};

[[noreturn]] void fail(const std::string& why) {
  std::printf("rccl-job: FAILED: %s\n", why.c_str());
  _exit(1);
}

void require(int result, const std::string& call) {
  if (result != 0) fail(call + " returned " + std::to_string(result));
}

// Loaded at run time, so that the build needs no RCCL.
template <class... Arguments>
void rccl(const char* name, Arguments... arguments) {
  static void* const library = dlopen("librccl.so.1", RTLD_LAZY);
  void* function = library ? dlsym(library, name) : nullptr;
  if (!function) fail(dlerror());
  require(reinterpret_cast<int (*)(Arguments...)>(function)(arguments...), name);
}

uint32_t wordOf(int rank, size_t index, size_t count) {
  return (index + count) * 2654435761U + rank * 40503UL;
}

class Rank {
 public:
  Rank(const UniqueId& id, int rank, int ranks) : rank_(rank), ranks_(ranks) {
    rccl("ncclCommInitRank", &comm_, ranks, id, rank);
    require(hipStreamCreateWithFlags(&stream_, 1), "hipStreamCreateWithFlags");
  }

  void check(bool allReduce, size_t count) const {
    const int previous = (rank_ + ranks_ - 1) % ranks_;
    const size_t bytes = count * sizeof(uint32_t);
    std::vector<uint32_t> words(count);
    for (size_t i = 0; i < count; ++i) words[i] = wordOf(rank_, i, count);
    void* input = nullptr;
    void* output = nullptr;
    for (void** buffer : {&input, &output}) require(hipMalloc(buffer, bytes), "hipMalloc");
    require(hipMemcpy(input, words.data(), bytes, kHipCopyByAddress), "hipMemcpy");
    if (allReduce) {
      rccl("ncclAllReduce", input, output, count, kUint32, kSum, comm_, stream_);
    } else {
      rccl("ncclGroupStart");
      rccl("ncclSend", input, count, kUint32, (rank_ + 1) % ranks_, comm_, stream_);
      rccl("ncclRecv", output, count, kUint32, previous, comm_, stream_);
      rccl("ncclGroupEnd");
    }
    require(hipStreamSynchronize(stream_), "hipStreamSynchronize");
    require(hipMemcpy(words.data(), output, bytes, kHipCopyByAddress), "hipMemcpy");
    for (size_t i = 0; i < count; ++i) {
      uint32_t expected = 0;
      for (int from = 0; from < ranks_; ++from)
        expected += allReduce || from == previous ? wordOf(from, i, count) : 0;
      if (words[i] != expected)
        fail("word " + std::to_string(i) + " of " + std::to_string(count) + " is wrong");
    }
    for (void* buffer : {input, output}) require(hipFree(buffer), "hipFree");
  }

  void destroy() const {
    rccl("ncclCommDestroy", comm_);
    require(hipStreamDestroy(stream_), "hipStreamDestroy");
  }

 private:
  int rank_;
  int ranks_;
  void* comm_ = nullptr;
  HipStream* stream_ = nullptr;
};

void runRank(Meeting& meeting, int index, int ranks, size_t mostWords) {
  // Each process is a host of its own, so that every connection uses the network.
  setenv("NCCL_HOSTID", ("host" + std::to_string(index)).c_str(), 1);
  if (index == 0) {
    rccl("ncclGetUniqueId", &meeting.id);
    meeting.hasId = true;
  }
  while (!meeting.hasId) usleep(1000);
  const Rank rank(meeting.id, index, ranks);
  for (const bool allReduce : {false, true}) {
    for (size_t count = 1; count < mostWords; count *= 17) rank.check(allReduce, count);
    rank.check(allReduce, mostWords);
  }
  std::printf("rccl-job: rank %d holds %d registrations of GPU memory, and has made %d by DMA-BUF\n", index,
              gpuStandIn()->pinned.load(), gpuStandIn()->dmaBufsPinned.load());
  ++meeting.finished;
  while (meeting.finished < ranks) usleep(1000);
  rank.destroy();
}

}  // namespace

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const int ranks = argc == 3 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 0;
  const long largest = argc == 3 ? std::strtol(argv[2], nullptr, 10) : 0;
  if (ranks < 2 || largest < 4) {
    std::fputs("Usage: rccl-job RANKS LARGEST_BYTES     with at least 2 ranks and 4 bytes\n", stderr);
    return 2;
  }
  int version = 0;
  rccl("ncclGetVersion", &version);
  void* shared = mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) fail("no memory");
  for (int index = 0; index < ranks; ++index) {
    const pid_t child = fork();
    if (child < 0) fail("cannot fork");
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    runRank(*static_cast<Meeting*>(shared), index, ranks, largest / sizeof(uint32_t));
    return 0;
  }
  for (int status = 0; wait(&status) > 0;) {
    if (WIFSIGNALED(status)) fail("a rank died of signal " + std::to_string(WTERMSIG(status)));
    if (status != 0) return 1;
  }
  std::printf("rccl-job: PASSED on %d ranks with RCCL's NCCL %d\n", ranks, version);
}
