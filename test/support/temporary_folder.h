#pragma once

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

namespace nccl_ucx::test {

// A new folder, which is removed with all it holds.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    if (!mkdtemp(path_.data()))
      throw std::system_error(errno, std::generic_category(), "cannot make " + path_);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ =
      std::filesystem::canonical(std::filesystem::temp_directory_path()) / "nccl-ucx-test-XXXXXX";
};

}  // namespace nccl_ucx::test
