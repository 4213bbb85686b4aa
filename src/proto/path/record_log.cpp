#include "proto/path/record_log.h"

namespace nccl_ucx::proto {
namespace {

// With its body.
uint32_t sizeAt(const LogChunk& chunk, uint32_t offset) {
  Record record;
  std::memcpy(&record, &chunk.bytes[offset], sizeof record);
  return sizeof record + record.body;
}

}  // namespace

LogChunks::LogChunks(size_t bytes)
    : capacity_(bytes / sizeof(LogChunk) + 8),
      memory_(capacity_ * sizeof(LogChunk), "cannot reserve NCCL_NET_UCX_EAGER_WINDOW bytes for a peer") {}

LogChunk& LogChunks::take() {
  LogChunk& chunk = !free_.empty()         ? free_.pop()
                    : touched_ < capacity_ ? *new (memory_.data() + touched_++ * sizeof(LogChunk)) LogChunk
                                           : *new LogChunk;
  ++used_;
  chunk.end = 0;
  return chunk;
}

void LogChunks::giveBack(LogChunk& chunk) {
  --used_;
  if (memory_.holds(&chunk)) return free_.pushFront(chunk);
  delete &chunk;
}

void LogChunks::trim() {
  if (used_ > 0 || touched_ == 0) return;
  memory_.discard();
  free_.clear();
  touched_ = 0;
}

std::byte* RecordLog::reserve(size_t size) {
  if (!last_ || last_->bytes.size() - last_->end < size) chunks_.push(*(last_ = &pool_.take()));
  return last_->bytes.data() + last_->end;
}

void RecordLog::commit(size_t size) {
  last_->end += size;
  heldBytes_ += size;
  ++posted_;
}

RecordLog::Span RecordLog::unwritten(size_t room, bool firstMayExceed) {
  if (written_ == posted_) return {};
  if (!writing_) {
    writing_ = &chunks_.front();
    cursor_ = oldest_;
  }
  if (cursor_ == writing_->end) {
    writing_ = writing_->next;
    cursor_ = 0;
  }
  uint32_t end = cursor_;
  uint32_t records = 0;
  for (; end < writing_->end; ++records) {
    const uint32_t after = end + sizeAt(*writing_, end);
    if (after - cursor_ > room && (records > 0 || !firstMayExceed)) break;
    end = after;
  }
  return {{writing_->bytes.data() + cursor_, end - cursor_}, records};
}

void RecordLog::markWritten(const Span& span) {
  cursor_ += span.bytes.size();
  written_ += span.records;
  if (!keepsWritten_) dropOldest(span.records);
}

void RecordLog::acknowledge(uint64_t count) {
  if (keepsWritten_) dropOldest(count - acknowledged_);
  acknowledged_ = count;
}

void RecordLog::dropOldest(uint64_t count) {
  for (; count > 0; --count) {
    LogChunk& first = chunks_.front();
    const uint32_t size = sizeAt(first, oldest_);
    heldBytes_ -= size;
    oldest_ += size;
    if (oldest_ < first.end) continue;
    if (writing_ == &first) writing_ = nullptr;
    if (last_ == &first) last_ = nullptr;
    oldest_ = 0;
    pool_.giveBack(chunks_.pop());
  }
}

void RecordLog::rewind() {
  written_ = acknowledged_;
  writing_ = nullptr;
}

void RecordLog::clear() {
  while (!chunks_.empty()) pool_.giveBack(chunks_.pop());
  last_ = writing_ = nullptr;
  heldBytes_ = oldest_ = 0;
  written_ = posted_;
}

}  // namespace nccl_ucx::proto
