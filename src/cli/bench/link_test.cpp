#include "cli/bench/link_test.h"

#include "base/text.h"
#include "cli/control/traffic.h"

namespace nccl_ucx::cli {
namespace {

// Fits in one packet of any real network, with the headers.
constexpr uint64_t kFitsAnyMtu = 1024;
// The last is longer than a jumbo frame.
constexpr std::array<uint64_t, 6> kLinkTestSizes = {8, kFitsAnyMtu, 2048, 4096, 8192, 16384};

std::string endsOf(const Pair& pair) {
  return "between " + pair.describeSide(0) + " and " + pair.describeSide(1);
}

}  // namespace

void testLink(Pair& pair, const BenchOptions& options) {
  pair.setTimeout(options.linkTimeout);
  uint64_t passed = 0;
  uint64_t tried = 0;
  try {
    pair.open(1, 1, slotBytes(kLinkTestSizes.back()));
    for (const uint64_t bytes : kLinkTestSizes) {
      // Someone who has found a wrong MTU may still want to measure small messages.
      if (passed > 0 && bytes > options.maxBytes) break;
      tried = bytes;
      pair.run({Pattern::PingPong, bytes, 1, 1}, 1, 0, false);
      passed = bytes;
    }
  } catch (const NetworkFailure& failure) {
    if (passed == 0) {
      throw std::runtime_error(
          formatted("dead link %s: not even a message of 8 bytes passes; check the cables, the switch ports, "
                    "the routes, the "
                    "firewall and, on RoCE, NCCL_IB_GID_INDEX (%s)",
                    endsOf(pair).c_str(), failure.what()));
    }
    if (passed < kFitsAnyMtu) throw;
    throw std::runtime_error(
        formatted("wrong MTU %s: messages of %lu bytes pass, but those of %lu do not; give both hosts and "
                  "every switch port "
                  "between them the same MTU (%s)",
                  endsOf(pair).c_str(), passed, tried, failure.what()));
  }
  pair.setTimeout(options.timeout);
  pair.close();
}

}  // namespace nccl_ucx::cli
