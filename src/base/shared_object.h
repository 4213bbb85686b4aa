#pragma once

#include <dlfcn.h>
#include <link.h>

#include <memory>

namespace nccl_ucx {

// A library that something else has loaded, which stays loaded while a copy of this lives. If there is no
// such library, it has no symbols.
class SharedObject {
 public:
  static SharedObject named(const char* name) { return SharedObject(dlopen(name, RTLD_LAZY | RTLD_NOLOAD)); }
  // For the program itself, that is every library with global symbols.
  static SharedObject holding(const void* address) {
    Dl_info info{};
    void* object = nullptr;
    if (!dladdr1(address, &info, &object, RTLD_DL_LINKMAP)) return SharedObject(nullptr);
    const char* name = static_cast<const link_map*>(object)->l_name;
    return named(*name ? name : nullptr);
  }

  bool isProgram() const { return handle_ && handle_ == named(nullptr).handle_; }

  // Looks in the libraries that it links too. Null if none has it.
  template <class Pointer>
  Pointer find(const char* symbol) const {
    return handle_ ? reinterpret_cast<Pointer>(dlsym(handle_.get(), symbol)) : nullptr;
  }

 private:
  explicit SharedObject(void* handle) {
    if (handle) handle_.reset(handle, dlclose);
  }

  std::shared_ptr<void> handle_;
};

}  // namespace nccl_ucx
