#include "gpu/cases.h"

namespace nccl_ucx::test {

RankBody onGpu(const std::function<void(Rank&, Net&)>& body) {
  return [body](Rank& rank) {
    startGpu();
    Net net(rank);
    body(rank, net);
  };
}

Cases commonCases(const Variables& environment, Cuda cuda) {
  const auto pairings = [cuda](Rank& rank, Net& net) {
    checkPairings(rank, net, cuda, everySize());
    checkMixedGroup(rank, net);
  };
  const auto managed = [](Rank& rank, Net& net) {
    Memory memory(Kind::Managed, 123456);
    End end(rank, net);
    checkRefusal(end, memory, "managed");
  };
  return {
      {"host and GPU memory in every pairing", environment, onGpu(pairings)},
      {"the sender aborts", environment, onGpu([](Rank& rank, Net& net) { checkAbort(rank, net, 0); })},
      {"the receiver aborts", environment, onGpu([](Rank& rank, Net& net) { checkAbort(rank, net, 1); })},
      {"managed memory is refused", environment, onGpu(managed)},
  };
}

}  // namespace nccl_ucx::test
