// What the verbs library and the tests ask of the card, each over a Unix socket of its own.
#pragma once

#include <infiniband/verbs.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace nccl_ucx::test::connectx {

inline constexpr sockaddr_un kCardAddress{AF_UNIX, "/dev/infiniband/card"};
inline constexpr uint32_t kAdapters = 4;  // mlx5_N has one InfiniBand port, whose LID is N + 1
inline constexpr size_t kRingOffset =
    4096;                             // a ring's file holds a page of doorbell records, then the entries
inline constexpr int kArmRecord = 1;  // of a completion queue
inline constexpr uint32_t kNotArmed = ~0U;

enum class Link : uint32_t {
  Up,
  Cut,     // loses packets, from the middle of a message on
  Paused,  // holds them, as a switch may, and no sender times out
};

enum class QueuePairKind : uint32_t { Rc, DcInitiator, DcTarget };

enum class Command : uint32_t {
  Open,
  Register,
  Deregister,
  CreateCompletionQueue,
  CreateReceiveQueue,
  CreateQueuePair,
  ModifyQueuePair,
  QueryQueuePair,
  Arm,
  Destroy,
  // For tests. `id` is the adapter.
  SetLink,
  CountPackets,
  CountWaitingBlocks,
};

struct Call {
  Command command;
  uint32_t id = 0;  // the object; for Open, the adapter
  // Descriptors of the caller's.
  int ringFile = -1;
  int eventPipe = -1;
  uint32_t entries = 0;
  uint32_t stride = 0;
  uint32_t domain = 0;
  uint32_t flags = 0;  // a region's access, a mask of attributes, or whether only solicited entries wake
  Link link = Link::Up;

  struct Region {
    uint64_t remoteAddress;  // as work requests name it
    uint64_t address;        // where the bytes are in the caller's process
    uint64_t size;
    bool onGpu;
  } region{};

  struct QueuePair {
    QueuePairKind kind;
    uint32_t sendCompletions;
    uint32_t receiveCompletions;
    uint32_t receives;
    bool scattersToCompletion;
    bool placesOutOfOrder;
  } queuePair{};

  ibv_qp_attr attributes{};  // NOLINT(bugprone-invalid-enum-default-initialization): a mask says what is set
};

// Written to an adapter's or a completion channel's pipe.
struct Event {
  uint32_t type;
  uint32_t id;
};

// -1 if there is none.
inline int connectToCard() {
  const int card = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (connect(card, reinterpret_cast<const sockaddr*>(&kCardAddress), sizeof kCardAddress) == 0) return card;
  close(card);
  return -1;
}

// Returns a new object's number, a queue pair's state, or a count.
inline uint32_t askCard(int card, const Call& call) {
  uint32_t answer = 0;
  if (TEMP_FAILURE_RETRY(send(card, &call, sizeof call, MSG_NOSIGNAL)) < 0 ||
      TEMP_FAILURE_RETRY(recv(card, &answer, sizeof answer, 0)) != sizeof answer) {
    std::fputs("the software ConnectX does not answer\n", stderr);
    std::_Exit(1);
  }
  return answer;
}

}  // namespace nccl_ucx::test::connectx
