// The calls that the wheel's UCX makes and that rdma-core 28 lacks. The loader takes these only where the
// host's libibverbs and libmlx5 have none, and each answers as the real one does for a NIC without the
// feature. None reads its arguments.
#include <cerrno>

namespace {

template <class Result>
Result unsupported(Result result) {
  errno = EOPNOTSUPP;
  return result;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int ibv_get_device_index() {
  return -1;
}

int ibv_is_fork_initialized() {
  return 0;  // IBV_FORK_DISABLED
}

int ibv_query_ece() {
  return unsupported(EOPNOTSUPP);
}

int ibv_set_ece() {
  return unsupported(EOPNOTSUPP);
}

int ibv_query_port_speed() {
  return unsupported(EOPNOTSUPP);
}

void* ibv_reg_dmabuf_mr() {
  return unsupported<void*>(nullptr);
}

int mlx5dv_get_data_direct_sysfs_path() {
  return unsupported(EOPNOTSUPP);
}

void* mlx5dv_reg_dmabuf_mr() {
  return unsupported<void*>(nullptr);
}
}
// NOLINTEND(readability-identifier-naming)
