#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/file_descriptor.h"
#include "telemetry/snapshot.h"

namespace nccl_ucx::telemetry {

inline constexpr int kFormatVersion = 1;

// In quotes, and safe in JSON whatever the bytes.
std::string jsonText(std::string_view text);

// A trace file, which is valid JSON after every append. One that this process has written before is
// continued.
class File {
 public:
  // Fills in %h and %p. Throws if the path is of no use; a full disk only draws a warning.
  File(const std::string& pattern, const Origin& origin);

  // Each line starts with ",\n". After a failure the file says that events were lost, and takes no more.
  void append(const std::string& lines);
  // False while it still holds an earlier trace.
  bool isStarted() const;
  uint32_t nextConnection();

  // The line that owns up to a gap.
  std::string lossLine(const char* cause) const;

 private:
  struct Progress;
  static Progress& progressOf(const std::string& path, uint64_t process);

  bool open();
  bool writeAtEnd(const std::string& bytes);
  void giveUp(int code);

  const Origin origin_;
  std::string path_;
  FileDescriptor file_;
  Progress* progress_ = nullptr;
};

}  // namespace nccl_ucx::telemetry
