#include "card.h"

#include <fcntl.h>

namespace nccl_ucx::test::connectx {

uint32_t Card::answer(Client& client, const Call& call) {
  PostedWrites& writes = fabric_.adapters[client.adapter].writes;
  switch (call.command) {
    case Command::Open:
      client.adapter = call.id;
      client.memory = open(("/proc/" + std::to_string(client.pid) + "/mem").c_str(), O_RDWR);
      client.eventPipe = borrow(client, call.eventPipe, O_WRONLY | O_NONBLOCK);
      return client.memory >= 0 ? 1 : 0;
    case Command::Register:
      return client.regions.emplace(++lastId_ << 8, call).first->first;
    case Command::Deregister:
      writes.landAll();
      return client.regions.erase(call.id);
    case Command::CreateCompletionQueue:
      ++lastId_;
      return fabric_.completionQueues.try_emplace(lastId_, client, call, lastId_, writes).first->first;
    case Command::CreateReceiveQueue:
      return fabric_.receiveQueues.try_emplace(++lastId_, client, call).first->first;
    case Command::CreateQueuePair:
      ++lastId_;
      return queuePairs_.try_emplace(lastId_, fabric_, client, call, lastId_).first->first;
    case Command::ModifyQueuePair:
      queuePairs_.at(call.id).modify(call.attributes, call.flags);
      writes.landAll();  // the firmware's answer crosses PCIe behind them
      return queuePairs_.at(call.id).state();
    case Command::QueryQueuePair:
      return queuePairs_.at(call.id).state();
    case Command::Arm:
      fabric_.completionQueues.at(call.id).arm(call.flags != 0);
      return 0;
    case Command::Destroy:
      writes.landAll();
      return queuePairs_.erase(call.id) + fabric_.receiveQueues.erase(call.id) +
             fabric_.completionQueues.erase(call.id);
    case Command::SetLink:
      fabric_.adapters.at(call.id).link = call.link;
      return 0;
    case Command::CountPackets:
      return fabric_.adapters.at(call.id).packetsSent;
    case Command::CountWaitingBlocks: {
      uint32_t blocks = 0;
      for (const auto& [id, queuePair] : queuePairs_)
        blocks += queuePair.owner().adapter == call.id ? queuePair.waitingBlocks() : 0;
      return blocks;
    }
  }
  return 0;
}

void Card::forget(const Client& client) {
  if (!client.regions.empty()) fabric_.adapters[client.adapter].writes.landAll();
  const auto isOwned = [&](const auto& each) { return &each.second.owner() == &client; };
  std::erase_if(queuePairs_, isOwned);
  std::erase_if(fabric_.receiveQueues, isOwned);
  std::erase_if(fabric_.completionQueues, isOwned);
}

bool Card::step() {
  bool busy = false;
  const Clock::time_point start = Clock::now();
  for (auto& [id, queuePair] : queuePairs_) busy |= queuePair.run(start);
  const Clock::time_point now = Clock::now();
  for (Adapter& adapter : fabric_.adapters) busy |= adapter.writes.landDue(now) || !adapter.writes.empty();
  for (auto& [id, queue] : fabric_.completionQueues) busy |= queue.publish(now);
  return busy;
}

}  // namespace nccl_ucx::test::connectx
