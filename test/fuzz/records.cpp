// Any active message yields only records that lie within it, and the stash gives back what they carried.
#include "unit/checked_stash.h"
#include "unit/ensure.h"

using namespace nccl_ucx;
using test::ensure;
using ucx::RecordKind;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const ucx::Bytes message = std::as_bytes(std::span(data, size));
  test::CheckedStash stash(16);
  size_t visited = 0;
  const bool sound = ucx::forEachRecord(message, [&](const ucx::Record& record, ucx::Bytes body) {
    visited += sizeof record;
    ensure(body.data() == message.data() + visited && body.size() == record.body, "a body is out of place");
    visited += body.size();
    ensure(visited <= size, "a body runs past its message");
    switch (record.kind) {
      case RecordKind::Message:
        ensure(body.size() <= record.size && record.size <= record.total &&
                   record.offset <= record.total - record.size,
               "a piece would overrun its buffer");
        if (stash.open(record.channel, record)) stash.append(record.channel, body);
        break;
      case RecordKind::More:
        stash.append(record.channel, body);
        break;
      default:  // stands for a receive being posted, and the housekeeper's round
        stash.release(record.channel);
        stash.trim();
    }
  });
  ensure(sound == (visited == size), "bytes were passed over in silence");
  stash.releaseAll();
  return 0;
}
