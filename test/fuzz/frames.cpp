// Any stream of bytes is refused with an Error, or is frames that are safe to act on.
#include "link/frames.h"

#include "base/connection.h"
#include "unit/ensure.h"

using namespace nccl_ucx;
using test::ensure;

namespace {

void meet(const link::Party& party) {
  ensure(!party.ucxAddress.empty(), "a party has no address");
  ensure(party.name().size() < 200, "a party's name is unbounded");
  const link::Party other;
  ensure(disagreement(party, other).has_value() == disagreement(other, party).has_value(),
         "only one side sees a disagreement");
}

void inspect(const link::Frame& frame) {
  if (const auto* connect = std::get_if<link::Connect>(&frame)) {
    ensure(connect->rail < connect->rails && connect->rails <= kMaxRails, "a Connect is out of range");
    meet(connect->from);
  } else if (const auto* welcome = std::get_if<link::Welcome>(&frame)) {
    ensure(welcome->rail < kMaxRails && welcome->flow < link::kMaxFlows, "a Welcome is out of range");
    meet(welcome->from);
  }
  const std::string bytes = encode(frame);
  std::string_view rest = bytes;
  ensure(encode(link::takeFrame(rest).value()) == bytes && rest.empty(), "a frame changes on its way");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  while (true) {
    const size_t before = rest.size();
    std::optional<link::Frame> frame;
    try {
      frame = link::takeFrame(rest);
    } catch (const Error&) {
      return 0;
    }
    if (!frame) {
      ensure(rest.size() == before, "bytes of an unfinished frame were lost");
      ensure(before < link::kMaxFrameSize, "a link would hold more than one frame's worth of bytes");
      return 0;
    }
    ensure(rest.size() < before && before - rest.size() <= link::kMaxFrameSize,
           "a frame has an impossible size");
    inspect(*frame);
  }
}
