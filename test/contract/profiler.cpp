// NCCL's profiler callback, played by the test.
#include "nccl/profiler.h"

#include <dlfcn.h>

#include <algorithm>

#include "support/harness.h"
#include "support/temporary_folder.h"

namespace nccl_ucx::test {
namespace {

namespace profiler = nccl_abi::profiler;

// What a profiler handle points to. It serves as its own event.
struct Step {
  bool wantsEvent = true;
  int starts = 0;
  int stops = 0;
  int64_t id = 0;
  bool isReceive = false;
  int64_t startLength = -1;
  int64_t updatedLength = -1;
};

int64_t readEvent(Step& step, const void* data) {
  if (step.id == profiler::kIbId) {
    const auto& event = *static_cast<const profiler::IbEvent*>(data);
    EXPECT_EQ(event.type, 1);
    step.isReceive = event.opcode == profiler::kIbReceive;
    return static_cast<int64_t>(event.length);
  }
  EXPECT_EQ(step.id, profiler::kSocketId);
  const auto& event = *static_cast<const profiler::SocketEvent*>(data);
  EXPECT_EQ(event.type, 1);
  step.isReceive = event.operation == profiler::kSocketReceive;
  return static_cast<int64_t>(event.length);
}

// Like NCCL's, it follows the handle of a start and the event of a stop, and may leave the event alone.
ncclResult_t recordStep(void** event, int action, void* handle, int64_t id, void* data) {
  if (action == profiler::kStart) {
    EXPECT(handle != nullptr);
    Step& step = *static_cast<Step*>(handle);
    ++step.starts;
    step.id = id;
    step.startLength = readEvent(step, data);
    if (step.wantsEvent) *event = &step;
    return ncclSuccess;
  }
  EXPECT(*event != nullptr);
  EXPECT(action == profiler::kStop || action == profiler::kUpdateAndStop);
  Step& step = *static_cast<Step*>(*event);
  ++step.stops;
  if (action == profiler::kUpdateAndStop) step.updatedLength = readEvent(step, data);
  return ncclInternalError;  // which must not fail the transfer
}

ncclResult_t callbackOfAnotherNccl(void**, int, void*, int64_t, void*) {
  fail("the callback of another NCCL was called");
}

std::vector<int> tablesWithProfiler() {
  std::vector<int> chosen = tables();
  std::erase_if(chosen, [](int table) { return table < 10; });
  return chosen.empty() ? std::vector{12} : chosen;
}

template <class Call>
ncclResult_t throughTable(const Net& net, Call call) {
  const void* table = net.plugin().table();
  if (net.plugin().version() == 10) return call(*static_cast<const ncclNet_v10_t*>(table));
  if (net.plugin().version() == 11) return call(*static_cast<const ncclNet_v11_t*>(table));
  return call(*static_cast<const ncclNet_v12_t*>(table));
}

// As another communicator would.
void initWith(const Net& net, ncclProfilerCallback_t callback) {
  EXPECT_OK(throughTable(net, [&](const auto& table) {
    if constexpr (requires { table.finalize; }) {
      void* context = nullptr;
      EXPECT_OK(table.init(&context, 1, nullptr, captureLine, callback));
      return table.finalize(context);
    } else {
      return table.init(captureLine, callback);
    }
  }));
}

constexpr size_t kStepBytes = 4 * kKiB;

// Null for "not yet".
void* sendStep(const Net& net, Sender& sender, size_t size, int tag, Step* step) {
  void* request = nullptr;
  EXPECT_OK(throughTable(net, [&](const auto& table) {
    return table.isend(sender.raw(), sender.buffer().data(), size, tag, sender.registration(), step,
                       &request);
  }));
  return request;
}

// A group, whose tags count from 0.
void* receiveSteps(const Net& net, Receiver& receiver, std::vector<void*> steps) {
  std::vector<void*> data;
  std::vector<int> tags;
  for (int tag = 0; tag < std::ssize(steps); ++tag) {
    data.push_back(receiver.buffer().data() + tag * kStepBytes);
    tags.push_back(tag);
  }
  std::vector<size_t> sizes(steps.size(), kStepBytes);
  std::vector<void*> registrations(steps.size(), receiver.registration());
  void* request = nullptr;
  EXPECT_OK(throughTable(net, [&](const auto& table) {
    return table.irecv(receiver.raw(), static_cast<int>(steps.size()), data.data(), sizes.data(), tags.data(),
                       registrations.data(), steps.data(), &request);
  }));
  return request;
}

// Sends a message each way, and returns how many of the two were reported.
int exchangeSteps(const Net& net, Duplex& link) {
  Step sent;
  Step received;
  void* receive = receiveSteps(net, link.receiver, {&received});
  waitForRawRequest(net.plugin(), sendStep(net, link.sender, 8, 0, &sent));
  EXPECT_EQ(waitForRawRequest(net.plugin(), receive), 8);
  EXPECT_EQ(sent.starts + received.starts, sent.stops + received.stops);
  return sent.starts + received.starts;
}

JobOptions withProfiler(int table = tablesWithProfiler().back()) {
  return {.table = table, .environment = {{"NCCL_PROFILER_PLUGIN", "/opt/any.so"}}};
}

}  // namespace

TEST_CASE("a profiler gets one event for each buffer that it asks about") {
  const int table = GENERATE(from_range(tablesWithProfiler()));
  const TemporaryFolder traces;
  JobOptions options = withProfiler(table);
  if (table == 11) options.environment.emplace_back("NCCL_NET_UCX_TRACE", traces / "%p.json");
  const std::array<int, 4> sizes{100, 0, 300, kStepBytes};
  runNets(2, options, [&](Rank& rank, Net& net) {
    initWith(net, recordStep);
    Duplex link(net, rank.peer());
    // The profiler declines the third buffer, and the fourth has no handle, like the bootstrap ring's.
    std::array<Step, 3> sent{{{}, {}, {.wantsEvent = false}}};
    std::array<Step, 3> received = sent;
    void* receive = receiveSteps(net, link.receiver, {received.data(), &received[1], &received[2], nullptr});
    for (const Step& step : received) EXPECT(step.starts == 1 && step.stops == 0);
    rank.barrier();
    for (int tag = 0; tag < 4; ++tag) {
      void* send = sendStep(net, link.sender, sizes[tag], tag, tag < 3 ? &sent[tag] : nullptr);
      if (tag < 3) EXPECT(sent[tag].starts == 1 && sent[tag].stops == 0);
      EXPECT_EQ(waitForRawRequest(net.plugin(), send), sizes[tag]);
    }
    std::array<int, 5> arrived{-1, -1, -1, -1, -1};
    waitUntil("the group", [&] {
      int done = 0;
      EXPECT_OK(net.plugin().test(receive, &done, arrived.data()));
      return done != 0;
    });
    EXPECT_EQ(arrived, std::array{sizes[0], sizes[1], sizes[2], sizes[3], -1});

    const std::string device = net.properties(net.device()).name;
    const bool rdma = !std::filesystem::exists("/sys/class/net/" + device);
    for (size_t i = 0; i < 3; ++i) {
      for (const Step& step : {sent[i], received[i]}) {
        EXPECT_EQ(step.id, rdma ? profiler::kIbId : profiler::kSocketId);
        EXPECT_EQ(step.starts, 1);
        EXPECT_EQ(step.stops, step.wantsEvent ? 1 : 0);
      }
      EXPECT(!sent[i].isReceive && received[i].isReceive);
      EXPECT_EQ(sent[i].startLength, sizes[i]);
      EXPECT_EQ(received[i].startLength, int64_t{kStepBytes});
      EXPECT_EQ(received[i].updatedLength, received[i].wantsEvent ? sizes[i] : -1);
    }
  });
}

TEST_CASE("a profiler hears nothing of a refused post, nor of a close with requests pending") {
  runNets(2, withProfiler(), [](Rank& rank, Net& net) {
    initWith(net, recordStep);
    rank.allowWarnings();
    Duplex link(net, rank.peer());
    Step sent;
    Step received;
    for (int post = 0; post < kMaxSends + 10; ++post) {
      EXPECT_EQ(sendStep(net, link.sender, 8, 1, &sent) != nullptr, post < kMaxSends);
      EXPECT_EQ(receiveSteps(net, link.receiver, {&received}) != nullptr, post < kMaxReceives);
    }
    rank.barrier();
    link.sender.close();
    link.receiver.close();
    EXPECT_EQ(sent.starts, kMaxSends);
    EXPECT_EQ(received.starts, kMaxReceives);
    EXPECT_EQ(sent.stops + received.stops, 0);
  });
}

TEST_CASE("a profiler's event stops once when its request fails") {
  runPair(
      withProfiler(),
      [](Rank& rank, Net& net) {
        initWith(net, recordStep);
        Receiver receiver(net.acceptFrom(1));
        Step step;
        void* request = receiveSteps(net, receiver, {&step});
        rank.kill(1);
        int done = 0;
        waitUntil("an error", [&] { return net.plugin().test(request, &done, nullptr) != ncclSuccess; });
        EXPECT_EQ(net.plugin().test(request, &done, nullptr), ncclRemoteError);
        EXPECT(step.starts == 1 && step.stops == 1 && step.updatedLength == -1);
        rank.expectWarning({show(rank.pid(1))});
      },
      [](Rank& rank, Net& net) {
        const Sender sender(net.connectTo(0));
        rank.waitToBeKilled();
      });
}

TEST_CASE("the callback is left alone until NCCL has loaded a profiler") {
  const std::string variable = GENERATE("", "None");
  const TemporaryFolder folder;
  // Any library will do, under the name that NCCL loads unasked.
  const std::string library = folder / "libnccl-profiler.so";
  std::filesystem::copy_file(EMPTY_LIBRARY, library);
  runNets(2, {.table = tablesWithProfiler().back(), .environment = {{"NCCL_PROFILER_PLUGIN", variable}}},
          [&](Rank& rank, Net& net) {
            initWith(net, recordStep);
            Duplex before(net, rank.peer());
            EXPECT_EQ(exchangeSteps(net, before), 0);
            EXPECT(dlopen(library.c_str(), RTLD_NOW) != nullptr);
            Duplex after(net, rank.peer());
            EXPECT_EQ(exchangeSteps(net, after), 2);
          });
}

TEST_CASE("no handle goes to the profiler callback of another copy of NCCL") {
  runNets(2, withProfiler(), [](Rank& rank, Net& net) {
    initWith(net, recordStep);
    Duplex before(net, rank.peer());
    initWith(net, callbackOfAnotherNccl);
    Duplex after(net, rank.peer());
    EXPECT_EQ(exchangeSteps(net, before), 2);
    EXPECT_EQ(exchangeSteps(net, after), 0);
    EXPECT_EQ(logged(NCCL_LOG_INFO, {"two copies of NCCL"}).size(), 1U);
  });
}

}  // namespace nccl_ucx::test
