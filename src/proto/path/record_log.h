#pragma once

#include <array>

#include "base/mapping.h"
#include "base/queue.h"
#include "proto/path/records.h"

namespace nccl_ucx::proto {

struct LogChunk {
  LogChunk* next;
  uint32_t end;
  std::array<std::byte, 2 * kLargestPiece + 4000> bytes;
};

// Memory for the logs of one session. The address space is reserved at once, so the data path seldom
// allocates. The last chunk given back is the next one taken, while it is still in the cache.
class LogChunks {
 public:
  explicit LogChunks(size_t bytes);

  LogChunk& take();
  void giveBack(LogChunk& chunk);
  // Gives the pages back to the system if none is in use.
  void trim();

 private:
  const size_t capacity_;
  const Mapping memory_;
  Queue<LogChunk> free_;
  size_t touched_ = 0;
  size_t used_ = 0;
};

// The counted records of one path, with their bodies, from when they are posted until they are acknowledged.
// A path that cannot resume keeps them only until they are written.
class RecordLog {
 public:
  struct Span {
    Bytes bytes;
    uint32_t records = 0;
  };

  RecordLog(LogChunks& chunks, bool keepsWritten) : pool_(chunks), keepsWritten_(keepsWritten) {}
  RecordLog(const RecordLog&) = delete;
  RecordLog& operator=(const RecordLog&) = delete;
  ~RecordLog() { clear(); }

  // Running counts of records.
  uint64_t posted() const { return posted_; }
  uint64_t written() const { return written_; }
  uint64_t acknowledged() const { return acknowledged_; }
  size_t heldBytes() const { return heldBytes_; }

  // One record is put together in this room, and then committed.
  std::byte* reserve(size_t size);
  void commit(size_t size);
  // For a record that was written without being kept.
  void skip() { written_ = ++posted_; }

  // The next records to write: as many as fit, or the first alone if it may exceed the room.
  Span unwritten(size_t room, bool firstMayExceed);
  void markWritten(const Span& span);
  // The count must lie between `acknowledged` and `written`.
  void acknowledge(uint64_t count);
  // What has not been acknowledged counts as unwritten again.
  void rewind();
  void clear();

 private:
  void dropOldest(uint64_t count);

  LogChunks& pool_;
  const bool keepsWritten_;
  Queue<LogChunk> chunks_;
  LogChunk* last_ = nullptr;
  uint32_t oldest_ = 0;          // an offset in the first chunk
  LogChunk* writing_ = nullptr;  // null for the oldest record
  uint32_t cursor_ = 0;
  size_t heldBytes_ = 0;
  uint64_t posted_ = kFirstCount;
  uint64_t written_ = kFirstCount;
  uint64_t acknowledged_ = kFirstCount;
};

}  // namespace nccl_ucx::proto
