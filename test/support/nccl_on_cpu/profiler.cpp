// A profiler plugin for NCCL that checks the net plugin's events against NCCL's own proxy steps, and prints
// its totals at exit. NCCL_ON_CPU_PROFILE=steps makes it ask for the steps alone.
#include <atomic>
#include <cstring>
#include <string_view>

#include "fatal.h"
#include "nccl/profiler.h"

namespace nccl_ucx::test {
namespace {

namespace profiler = nccl_abi::profiler;

// Kinds of event, and bits of the mask.
constexpr int kProxyStep = 1 << 4;
constexpr int kNetPlugin = 1 << 7;
// States of an event, from v4. The first two come with the bytes that a step moved.
constexpr int kSendWait = 9;
constexpr int kReceiveFlushWait = 11;
constexpr int kNetUpdate = 21;

// The same in v3 and v4, as far as it is read here.
struct Description {
  uint8_t kind;
  void* parent;
  int rank;
  int64_t netId;
  void* netData;
};

union StateArguments {
  size_t stepBytes;
  void* netData;
};

struct Event {
  int kind;
  Event* parent;
  int starts = 0;  // of a step's net events
  int stops = 0;
  int64_t netId = 0;
};

struct Totals {
  std::atomic<size_t> steps, starts, stops, sent, received, sentByNccl, receivedByNccl;

  ~Totals() {
    if (steps == 0) return;
    std::printf("profiler: steps %zu starts %zu stops %zu sent %zu received %zu", steps.load(), starts.load(),
                stops.load(), sent.load(), received.load());
    std::printf(" nccl_sent %zu nccl_received %zu\n", sentByNccl.load(), receivedByNccl.load());
    std::fflush(stdout);
  }
} totals;

// Whether it is a send, and its length.
std::pair<bool, size_t> decode(int64_t id, const void* data) {
  if (id == profiler::kIbId) {
    const auto& event = *static_cast<const profiler::IbEvent*>(data);
    return {event.opcode == profiler::kIbWrite, event.length};
  }
  if (id != profiler::kSocketId) fatal("a net event has the unknown id %#lx", id);
  const auto& event = *static_cast<const profiler::SocketEvent*>(data);
  return {event.operation == profiler::kSocketSend, event.length};
}

// Its later arguments differ between the versions.
ncclResult_t init(void** context, int* mask) {
  const char* wanted = std::getenv("NCCL_ON_CPU_PROFILE");
  *context = &totals;
  *mask = wanted && std::string_view(wanted) == "steps" ? kProxyStep : kProxyStep | kNetPlugin;
  return ncclSuccess;
}

ncclResult_t startEvent(void*, void** handle, Description* description) {
  auto* event = new Event{description->kind, static_cast<Event*>(description->parent)};
  *handle = event;
  if (event->kind == kProxyStep) ++totals.steps;
  if (event->kind != kNetPlugin) return ncclSuccess;
  if (!event->parent || event->parent->kind != kProxyStep) fatal("a net event belongs to no proxy step");
  if (++event->parent->starts > 1) fatal("a proxy step has a second net event");
  ++totals.starts;
  event->netId = description->netId;
  const auto [isSend, length] = decode(event->netId, description->netData);
  if (isSend) totals.sent += length;
  return ncclSuccess;
}

// NCCL 2.26 gives a net event the wrong step, or none, once it reuses a proxy operation's memory.
ncclResult_t startEventOfUnknownStep(void* context, void** handle, Description* description) {
  if (description->kind == kNetPlugin) description->parent = new Event{kProxyStep, nullptr};
  return startEvent(context, handle, description);
}

// Events are never freed, since NCCL stops some parents before their children.
ncclResult_t stopEvent(void* handle) {
  const auto* event = static_cast<Event*>(handle);
  if (!event) return ncclSuccess;
  if (event->kind == kProxyStep && event->stops != event->starts) fatal("a net event outlives its step");
  if (event->kind != kNetPlugin) return ncclSuccess;
  if (++event->parent->stops > 1) fatal("a net event stops twice");
  ++totals.stops;
  return ncclSuccess;
}

ncclResult_t recordState(void* handle, int state, StateArguments* arguments) {
  if (state == kSendWait) totals.sentByNccl += arguments->stepBytes;
  if (state == kReceiveFlushWait) totals.receivedByNccl += arguments->stepBytes;
  if (state == kNetUpdate)
    totals.received += decode(static_cast<Event*>(handle)->netId, arguments->netData).second;
  return ncclSuccess;
}

struct Table {
  const char* name = "checking";
  decltype(test::init)* init = test::init;
  decltype(startEvent)* start = startEvent;
  decltype(stopEvent)* stop = stopEvent;
  decltype(recordState)* record = recordState;
  ncclResult_t (*finalize)(void*) = [](void*) { return ncclSuccess; };
};

}  // namespace

extern "C" {
// For NCCL 2.26, whose states carry no sizes.
Table ncclProfiler_v3{.start = startEventOfUnknownStep,
                      .record = [](void*, int, StateArguments*) { return ncclSuccess; }};
Table ncclProfiler_v4;
}

}  // namespace nccl_ucx::test
