// How much work is left on NCCL's own thread, on NCCL_PLUGIN_UNDER_TEST with the caller's settings. Prints
// the processor time that each end's calls take for a MiB. The threads sleep between calls, so few polls are
// empty.

#include <unistd.h>

#include <cstdio>
#include <ctime>
#include <deque>

#include "support/job.h"
#include "support/namespaces.h"
#include "support/process.h"
#include "support/stream.h"

using namespace nccl_ucx::test;

namespace {

int results = -1;  // a rank must not print

double threadMicroseconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return 1e6 * static_cast<double>(time.tv_sec) + 1e-3 * static_cast<double>(time.tv_nsec);
}

void measure(Rank& rank, size_t size) {
  constexpr size_t kDepth = 8;
  const size_t messages = kGiB / size;
  joinByRails(rank);
  Net net(rank);
  Duplex link(net, rank.peer(), {1, size});
  const bool sends = rank.index() == 0;
  Comm& comm = sends ? static_cast<Comm&>(link.sender) : link.receiver;
  void* data = comm.buffer().data();
  void* memory = comm.registration();
  int tag = 0;
  for (size_t i = 0; i < size; ++i)
    comm.buffer().data()[i] = std::byte(i % 2 == 0 ? mix(i, 0) : mix(i, 0) % 4);

  double spent = 0;
  std::deque<void*> requests;
  for (size_t posted = 0; posted < messages || !requests.empty(); sleepFor(500us)) {
    spent -= threadMicroseconds();
    for (int done = 1; done && !requests.empty();) {
      EXPECT_OK(net.plugin().test(requests.front(), &done, nullptr));
      if (done) requests.pop_front();
    }
    for (; posted < messages && requests.size() < kDepth; ++posted) {
      void** request = &requests.emplace_back();
      EXPECT_OK(sends ? net.plugin().isend(comm.raw(), data, size, tag, memory, request)
                      : net.plugin().irecv(comm.raw(), 1, &data, &size, &tag, &memory, request));
    }
    spent += threadMicroseconds();
  }
  dprintf(results, "%s: %.1f us for each MiB\n", sends ? "sender" : "receiver", spent / 1024);
  rank.barrier();
}

}  // namespace

int main() try {
  results = dup(STDOUT_FILENO);
  const std::string failure = runJob(2, {}, [](Rank& rank) { measure(rank, 512 * kKiB); }).failure;
  if (!failure.empty()) throw std::runtime_error(failure);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "thread-share: %s\n", error.what());
  return 1;
}
