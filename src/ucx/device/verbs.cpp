#include "ucx/device/verbs.h"

#include <dlfcn.h>

#include <array>
#include <climits>
#include <filesystem>
#include <memory>

namespace nccl_ucx::ucx::verbs {
namespace {

constexpr const char* kLibibverbs = "libibverbs.so.1";
constexpr const char* kLibmlx5 = "libmlx5.so.1";

// Null if it is missing. The library stays loaded, as its drivers have registered themselves.
template <class Function>
Function* symbolOf(const char* library, const char* name, int flags = 0) {
  void* const handle = dlopen(library, RTLD_LAZY | flags);
  return handle ? reinterpret_cast<Function*>(dlsym(handle, name)) : nullptr;
}

// Calls visit(name, device) for each adapter.
template <class Visitor>
void forEachAdapter(Visitor visit) {
  const auto list = symbolOf<void**(int*)>(kLibibverbs, "ibv_get_device_list");
  const auto release = symbolOf<void(void**)>(kLibibverbs, "ibv_free_device_list");
  const auto nameOf = symbolOf<const char*(void*)>(kLibibverbs, "ibv_get_device_name");
  if (!list || !release || !nameOf) return;
  const std::unique_ptr<void*, void (*)(void**)> devices(list(nullptr), release);
  for (void** each = devices.get(); each && *each; ++each) visit(nameOf(*each), *each);
}

// Calls use(device, context) if the adapter opens.
template <class User>
void withOpenAdapter(const std::string& adapter, User use) {
  const auto open = symbolOf<void*(void*)>(kLibibverbs, "ibv_open_device");
  const auto close = symbolOf<int(void*)>(kLibibverbs, "ibv_close_device");
  if (!open || !close) return;
  forEachAdapter([&](const char* name, void* device) {
    if (adapter != name) return;
    if (const std::unique_ptr<void, int (*)(void*)> context(open(device), close); context)
      use(device, context.get());
  });
}

}  // namespace

std::vector<std::string> adapters() {
  std::vector<std::string> names;
  forEachAdapter([&](const char* name, void*) { names.emplace_back(name); });
  return names;
}

bool canOpen(const std::string& adapter) {
  bool opened = false;
  withOpenAdapter(adapter, [&](void*, void*) { opened = true; });
  return opened;
}

std::string dataDirectFunction(const std::string& adapter) {
  // UCX has loaded the library if it drives such a card.
  const auto isMlx5 = symbolOf<bool(void*)>(kLibmlx5, "mlx5dv_is_supported", RTLD_NOLOAD);
  const auto pathOf =
      symbolOf<int(void*, char*, size_t)>(kLibmlx5, "mlx5dv_get_data_direct_sysfs_path", RTLD_NOLOAD);
  if (!isMlx5 || !pathOf) return {};
  std::string function;
  withOpenAdapter(adapter, [&](void* device, void* context) {
    std::array<char, PATH_MAX> path{};
    if (isMlx5(device) && pathOf(context, path.data(), path.size() - 1) == 0)
      function = std::filesystem::path(path.data()).filename();
  });
  return function;
}

}  // namespace nccl_ucx::ucx::verbs
