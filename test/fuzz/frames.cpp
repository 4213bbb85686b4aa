// Any stream of bytes is refused with an Error, or is frames that are safe to act on.
#include "oob/frames.h"

#include "base/connection.h"
#include "unit/ensure.h"

using namespace nccl_ucx;
using test::ensure;

namespace {

void meet(const oob::PeerInfo& peer, const oob::PortInfo& port) {
  ensure(std::min(port.sendSegment, port.receiveSegment) >= oob::kSmallestSegment,
         "a record would not fit a packet");
  ensure(nameOf(peer, port).size() < 200, "a peer's name is unbounded");
  ensure(disagreement(peer, port, {}, {}).has_value() == disagreement({}, {}, peer, port).has_value(),
         "only one side sees a disagreement");
}

void inspect(const oob::Frame& frame) {
  if (const auto* call = std::get_if<oob::Connect>(&frame)) {
    ensure(!call->ports.empty() && call->ports.size() <= kMaxRails, "a Connect is out of range");
    for (const oob::PortInfo& port : call->ports) meet(call->peer, port);
  } else if (const auto* accept = std::get_if<oob::Accept>(&frame)) {
    ensure(!accept->rails.empty() && accept->rails.size() <= kMaxRails && accept->flow < oob::kMaxFlows,
           "an Accept is out of range");
    for (const oob::RailInfo& rail : accept->rails) meet(accept->peer, rail.receiver);
  }
  const std::string bytes = encode(frame);
  std::string_view rest = bytes;
  ensure(encode(oob::takeFrame(rest).value()) == bytes && rest.empty(), "a frame changes on its way");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  while (true) {
    const size_t before = rest.size();
    std::optional<oob::Frame> frame;
    try {
      frame = oob::takeFrame(rest);
    } catch (const Error&) {
      return 0;
    }
    if (!frame) {
      ensure(rest.size() == before, "bytes of an unfinished frame were lost");
      ensure(before < oob::kMaxFrameSize, "a control socket would hold more than one frame's worth of bytes");
      return 0;
    }
    ensure(rest.size() < before && before - rest.size() <= oob::kMaxFrameSize,
           "a frame has an impossible size");
    inspect(*frame);
  }
}
