// Any packet yields only records that lie within it, and the unexpected pool gives back what they carried.
#include "unit/checked_pool.h"
#include "unit/ensure.h"

using namespace nccl_ucx;
using namespace proto;
using test::ensure;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Bytes packet = std::as_bytes(std::span(data, size));
  test::CheckedPool pool(16);
  size_t visited = 0;
  const bool sound = forEachRecord(packet, [&](const Record& record, Bytes body) {
    visited += sizeof record;
    ensure(body.data() == packet.data() + visited && body.size() == record.body, "a body is out of place");
    visited += body.size();
    ensure(visited <= size, "a body runs past its packet");
    if (record.bringsBytes()) {
      ensure(size_t{record.offset} + record.bytes() <= record.size, "a piece would overrun its buffer");
      pool.store(record.connection, record, body);
    } else {  // stands for a receive being posted, and for a tick
      pool.release(record.connection);
      pool.trim();
    }
  });
  ensure(sound == (visited == size), "bytes were passed over in silence");
  pool.releaseAll();
  return 0;
}
