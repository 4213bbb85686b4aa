#include "rdma/instructions.h"

#include <dlfcn.h>
#include <link.h>
#include <poll.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <map>
#include <span>

#include "support/expect.h"

namespace nccl_ucx::test {
namespace {

std::array<uintptr_t, 1 << 20> addresses;
std::atomic<size_t> counted = 0;
std::atomic<bool> counting = false;
std::atomic<bool> holding = false;

// Sets the processor's trap flag in the code that it interrupts, or clears it.
void onTrap(int /*signal*/, siginfo_t* /*info*/, [[maybe_unused]] void* context) {
#ifdef __x86_64__
  constexpr greg_t kTrapFlag = 0x100;
  auto& registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  if (counting && (registers[REG_EFL] & kTrapFlag) && counted < addresses.size())
    addresses[counted++] = registers[REG_RIP];
  registers[REG_EFL] = counting ? registers[REG_EFL] | kTrapFlag : registers[REG_EFL] & ~kTrapFlag;
#endif
}

// Unlike raise(), this leaves no instructions of the C library to be counted.
void trap() {
#ifdef __x86_64__
  asm volatile("int3" ::: "memory");
#else
  fail("instructions are counted on x86-64 only");
#endif
}

}  // namespace

void countInstructions(const std::function<void()>& body) {
  struct sigaction action {};
  action.sa_sigaction = onTrap;
  action.sa_flags = SA_SIGINFO;
  EXPECT(sigaction(SIGTRAP, &action, nullptr) == 0);
  counting = true;
  trap();
  body();
  counting = false;
  EXPECT(counted < addresses.size());
}

void writeInstructions(int descriptor, const char* label) {
  std::map<uintptr_t, int> counts;
  for (const uintptr_t address : std::span(addresses).first(counted)) ++counts[address];
  for (const auto& [address, count] : counts) {
    Dl_info info{};
    void* found = nullptr;
    EXPECT(dladdr1(reinterpret_cast<void*>(address), &info, &found, RTLD_DL_LINKMAP) != 0);
    const link_map& object = *static_cast<link_map*>(found);
    if (*object.l_name != '\0')
      dprintf(descriptor, "%s %s %#zx %d\n", label, object.l_name, address - object.l_addr, count);
  }
}

HeldThreads::HeldThreads() {
  holding = true;
  sleepFor(300ms);  // for each to end the step that it is in
}

HeldThreads::~HeldThreads() {
  holding = false;
}

}  // namespace nccl_ucx::test

// The program exports this, so the plugin calls it before the C library's own.
int poll(pollfd* watched, nfds_t count, int timeout) {
  using namespace nccl_ucx::test;
  static const auto original = reinterpret_cast<decltype(&poll)>(dlsym(RTLD_NEXT, "poll"));
  const int ready = original(watched, count, timeout);
  while (holding && gettid() != getpid()) sleepFor(50ms);
  return ready;
}
