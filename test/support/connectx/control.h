// What a test can do to the software ConnectX, and learn from it. Each call has taken effect when it returns.
#pragma once

#include <cstdint>

#include "support/connectx/protocol.h"

namespace nccl_ucx::test::connectx {

inline bool isPresent() {
  return access(kCardAddress.sun_path, F_OK) == 0;
}

inline uint32_t askAbout(int adapter, Command command, Link link = Link::Up) {
  const int card = connectToCard();
  const uint32_t answer =
      askCard(card, {.command = command, .id = static_cast<uint32_t>(adapter), .link = link});
  close(card);
  return answer;
}

// The port's state in sysfs stays as it is, as when a switch fails.
inline void setLink(int adapter, Link link) {
  askAbout(adapter, Command::SetLink, link);
}

inline int64_t packetsSentBy(int adapter) {
  return askAbout(adapter, Command::CountPackets);
}

// The blocks of 64 bytes in its send queues that it has yet to execute. Each holds one of UCX's send credits.
inline int waitingBlocksOf(int adapter) {
  return static_cast<int>(askAbout(adapter, Command::CountWaitingBlocks));
}

}  // namespace nccl_ucx::test::connectx
