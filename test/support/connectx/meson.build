has_connectx = cpp.has_header('infiniband/mlx5dv.h')
if not has_connectx
  subdir_done()
endif

connectx_options = ['optimization=1', 'b_sanitize=none']
connectx_card = executable('connectx-card',
  'card.cpp', 'main.cpp', 'memory.cpp', 'queue_pair.cpp', 'rings.cpp', 'work_request.cpp',
  override_options: connectx_options,
)

# UCX silently drops a module that needs a function which is missing here.
stubs = {
  'giveZero': ['ibv_ack_async_event', 'ibv_ack_cq_events', 'ibv_fork_init', 'ibv_free_device_list'],
  'giveOne': ['ibv_is_fork_initialized', 'mlx5dv_is_supported'],
  'giveMinusOne': ['ibv_get_device_index'],  # else UCX asks the kernel about the adapter
  'giveText': ['ibv_event_type_str', 'ibv_node_type_str', 'ibv_wc_status_str'],
  'refuseCall': [
    'ibv_query_ece', 'ibv_set_ece', 'mlx5dv_destroy_mkey', 'mlx5dv_devx_destroy_event_channel',
    'mlx5dv_devx_free_uar', 'mlx5dv_devx_general_cmd', 'mlx5dv_devx_get_event', 'mlx5dv_devx_obj_destroy',
    'mlx5dv_devx_obj_modify', 'mlx5dv_devx_obj_query', 'mlx5dv_devx_qp_modify', 'mlx5dv_devx_qp_query',
    'mlx5dv_devx_query_eqn', 'mlx5dv_devx_subscribe_devx_event', 'mlx5dv_devx_umem_dereg',
  ],
  'refuseObject': [
    'ibv_create_qp', 'mlx5dv_create_mkey', 'mlx5dv_devx_alloc_uar', 'mlx5dv_devx_create_event_channel',
    'mlx5dv_devx_obj_create', 'mlx5dv_devx_umem_reg', 'mlx5dv_devx_umem_reg_ex', 'mlx5dv_open_device',
    'mlx5dv_reg_dmabuf_mr',
  ],
}
link_args = ['-Wl,-Bsymbolic-functions']
foreach target, names : stubs
  foreach name : names
    link_args += '-Wl,--defsym=@0@=@1@'.format(name, target)
  endforeach
endforeach

# UCX asks for versions of symbols. Each version must exist; a symbol that has none then satisfies any.
versions = ''
foreach minor : range(32)
  versions += f'IBVERBS_1.@minor@ {}; MLX5_1.@minor@ {}; '
endforeach
version_script = configure_file(output: 'versions.map', command: ['echo', versions], capture: true)

connectx_verbs = shared_module('connectx-verbs', 'verbs_devices.cpp', 'verbs_queues.cpp', 'verbs_stubs.cpp',
  link_args: link_args + ('-Wl,--version-script=' + meson.current_build_dir() / 'versions.map'),
  override_options: connectx_options,
)

with_connectx = fs.copyfile('with-connectx')
connectx = [connectx_card, connectx_verbs, with_connectx]
